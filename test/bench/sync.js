import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { questions, SAMPLES } from './corpus.js'
import { median, twoPlaces } from './figures.js'
import { startSide } from './process.js'

// Each takes the better part of a minute.
const MAX_ROUNDS = 3

/** The most memory that the follower had while the copy was no further than this share of the way. */
const peakUpTo = ({ seen, commits }, share) =>
  Math.max(0, ...seen.filter(({ seq }) => seq < commits * share).map(({ megabytes }) => megabytes))

export async function benchSync(folder, flags) {
  if (questions.length === 0) {
    console.error(`sync: skipped, since the LoCoMo samples are missing; they belong at ${SAMPLES}`)
    if (flags.only !== undefined) process.exitCode = 1
    return { ratios: {} }
  }
  const sides = []
  const start = (name) => {
    sides.push(startSide('sync-side.js', name, flags.profile && join(flags.profile, 'sync')))
    return sides.at(-1)
  }
  try {
    const [owner, verifier] = [start('owner'), start('verifier')]
    const path = join(folder, 'commits.jsonl')
    const filled = await owner.ask('fill', {
      home: join(folder, 'owner'),
      records: Number(flags.records),
      path,
    })
    const rounds = []
    for (let round = 1; round <= Math.min(MAX_ROUNDS, Number(flags.rounds)); round++) {
      const [follower, home] = [start(`follower-${round}`), join(folder, `follower-${round}`)]
      const opened = await follower.ask('open', { home, owner: filled.did })
      const { hash } = await owner.ask('share', { peer: opened.did })
      const followed = await follower.ask('follow')
      if (followed.hash !== hash) throw new Error("the copy's hash is not its owner's")
      await follower.close()
      rmSync(home, { recursive: true })
      const { proofsMs, bareMs } = await verifier.ask('verify', { path, document: filled.document })
      rounds.push({
        followedPerSecond: (followed.commits * 1000) / followed.ms,
        verifiedPerSecond: (filled.commits * 1000) / proofsMs,
        barePerSecond: (filled.commits * 1000) / bareMs,
        idleMegabytes: opened.megabytes,
        halfwayMegabytes: peakUpTo(followed, 0.5),
        peakMegabytes: peakUpTo(followed, 2),
        progressSteps: new Set(followed.seen.map(({ seq }) => seq)).size,
      })
      console.error(
        `round ${round}: ${JSON.stringify(rounds.at(-1), (_name, one) => (typeof one === 'number' ? Math.round(one) : one))}`,
      )
    }
    const over = (name) => twoPlaces(median(rounds.map((one) => one.followedPerSecond / one[name])))
    const figures = Object.keys(rounds[0]).map((name) => [
      name,
      Math.round(median(rounds.map((one) => one[name]))),
    ])
    return {
      ratios: { sync: over('verifiedPerSecond'), syncBare: over('barePerSecond') },
      following: { [flags.records]: Object.fromEntries(figures) },
    }
  } finally {
    await Promise.all(sides.map((side) => side.close()))
  }
}
