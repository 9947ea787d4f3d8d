import { createTestNetwork } from '../support/network.ts'
import { closeFiles, watchFiles } from './open-files.ts'
import { backups } from './stories/backups.ts'
import { crawling } from './stories/crawling.ts'
import { federation } from './stories/federation.ts'
import { handoff } from './stories/handoff.ts'
import { DOCUMENT_AGE_MS, keys } from './stories/keys.ts'
import { ledger } from './stories/ledger.ts'
import { memory } from './stories/memory.ts'
import { messages } from './stories/messages.ts'
import { pairing } from './stories/pairing.ts'
import { services } from './stories/services.ts'
import { skills } from './stories/skills.ts'
import { tasks } from './stories/tasks.ts'
import { Weather } from './weather.ts'
import { REST_WITHIN_MS, type Story, World } from './world.ts'

const PAUSES_MS = [0, 0, 1, 2, 5, 20, 20, 200, 1500]
const BUSY = /^(task-open|outbox|ledger-todo|ledger-queue|purge)\//

async function storm(world: World, weather: Weather, stories: Story[]) {
  // A story that has twice its share gets deeper than it would among equals.
  const moves = [...stories, world.pick(...stories)].flatMap((story) => story.moves)
  // Some seeds are slow enough for a cached document to grow old.
  const lullMs = world.oneIn(12) ? DOCUMENT_AGE_MS / 3 : 0
  const steps = lullMs > 0 ? 100 : world.pick(30, 55, 55, 100)
  for (let step = 1; step <= steps; step++) {
    world.pick(...(weather.moves.length > 0 && world.oneIn(6) ? weather.moves : moves))()
    await world.net.clock.advance(lullMs > 0 && step % 12 === 0 ? lullMs : world.pick(...PAUSES_MS))
    await weather.revive()
    for (const story of stories) story.watch?.()
  }
}

async function rest(world: World, stories: Story[]) {
  const untilMs = world.nowMs + REST_WITHIN_MS
  for (let pauseMs = 250; world.nowMs < untilMs; pauseMs = Math.min(pauseMs * 1.3, 60_000)) {
    for (const story of stories) story.watch?.()
    await world.net.clock.advance(pauseMs)
    const areOver = stories.map((story) => story.isOver?.() ?? true)
    if (areOver.every(Boolean) && world.calls === 0 && busyKeys(world).length === 0) return
  }
  const left = stories.flatMap((story, at) => (story.isOver?.() === false ? [`story ${at}`] : []))
  world.require(
    'stored',
    false,
    `it never comes to rest: ${[...left, ...busyKeys(world), `${world.calls} calls`].join()}`,
  )
}

const busyKeys = ({ nodes }: World) =>
  nodes.flatMap(({ name, disk }) =>
    [...disk.keys()].filter((key) => BUSY.test(key)).map((key) => `${name} ${key}`),
  )

/** One run: every feature at once under faults, then calm, and then the reckoning. */
export async function simulate(seed: number, tell?: (line: string) => void) {
  const net = createTestNetwork({ seed })
  const world = new World(net, tell)
  try {
    await world.populate()
    const checkFiles = watchFiles(world)
    const notes = await memory(world)
    const stories = [
      await tasks(world),
      await ledger(world),
      notes,
      messages(world),
      pairing(world),
      skills(world),
      await handoff(world),
      await keys(world, notes.grant),
      await services(world),
      await federation(world),
      await crawling(world),
      await backups(world),
    ]
    const weather = new Weather(world, stories)
    await storm(world, weather, stories)
    world.note('calm')
    await weather.calm()
    await rest(world, stories)
    for (const story of stories) await story.check?.()
    await checkFiles()
  } catch (error) {
    world.require('no fault of its own', false, String((error as Error).stack))
  }
  const digest = world.digest()
  await net[Symbol.asyncDispose]().catch((error: Error) =>
    world.require('no fault of its own', false, error.message),
  )
  await closeFiles()
  return { seed, broken: [...new Set(world.broken)], counts: world.counts, digest, simulatedMs: world.nowMs }
}
