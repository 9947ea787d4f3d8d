import { join } from 'node:path'
import { questions, SAMPLES } from './corpus.js'
import { median, twoPlaces } from './figures.js'
import { startSide } from './process.js'

const COMMITS = { commits: 1000, inFlight: 32 }
const WARM_UP_ROUNDS = 3
const QUESTIONS_PER_TURN = 60

/** Milliseconds a question for each side. They take turns, so that other load falls on both alike. */
async function compareSearch(sides) {
  for (const side of sides) await side.ask('search', { asked: questions.filter((_, at) => at % 4 === 0) })
  const totals = sides.map(() => 0)
  for (let from = 0; from < questions.length; from += QUESTIONS_PER_TURN) {
    const asked = questions.slice(from, from + QUESTIONS_PER_TURN)
    for (const [at, side] of sides.entries()) {
      const { ms, hits } = await side.ask('search', { asked })
      if (hits < asked.length) throw new Error('a search found next to nothing')
      totals[at] += ms
    }
  }
  return totals.map((ms) => ms / questions.length)
}

/** Fills a space, starts its node afresh and measures search. The node is left running. */
async function prepare(start, home, records) {
  const filler = start('space-side.js', `fill-${records}`)
  const filled = await filler.ask('fill', { home, records })
  await filler.close()
  const node = start('space-side.js', `node-${records}`)
  const { readyMs, indexedMs, longestPauseMs } = await node.ask('open', { home, records })
  const library = start('library-side.js', `library-${records}`)
  await library.ask('fill', { records })
  const [ours, theirs] = await compareSearch([node, library])
  await library.close()
  const figures = {
    readyMs: Math.round(readyMs),
    indexedMs: Math.round(indexedMs),
    longestPauseMs: Math.round(longestPauseMs),
    searchMs: twoPlaces(ours),
    libraryMs: twoPlaces(theirs),
    filledMegabytes: Math.round(filled.megabytes),
    megabytes: Math.round((await node.ask('memory')).megabytes),
  }
  console.error(`${records} records: ${JSON.stringify(figures)}`)
  return { records, node, figures, search: twoPlaces(ours / theirs), rates: [] }
}

export async function benchSpaces(folder, flags) {
  if (questions.length === 0) {
    console.error(`spaces: skipped, since the LoCoMo samples are missing; they belong at ${SAMPLES}`)
    if (flags.only !== undefined) process.exitCode = 1
    return { ratios: {} }
  }
  const sides = []
  const start = (script, name) => {
    sides.push(startSide(script, name, flags.profile && join(flags.profile, 'spaces')))
    return sides.at(-1)
  }
  try {
    const sizes = []
    for (const records of [Math.round(flags.records / 10), Number(flags.records)])
      sizes.push(await prepare(start, join(folder, `space-${records}`), records))
    for (let round = 0; round < WARM_UP_ROUNDS; round++)
      for (const { node } of sizes) await node.ask('commit', COMMITS)
    for (let round = 1; round <= Number(flags.rounds); round++) {
      for (const { node, rates } of sizes) rates.push((await node.ask('commit', COMMITS)).perSecond)
      console.error(`round ${round}: ${sizes.map(({ rates }) => `${Math.round(rates.at(-1))}/s`).join(', ')}`)
    }
    for (const { node, figures, rates } of sizes) {
      figures.commitsPerSecond = Math.round(median(rates))
      figures.finalMegabytes = Math.round((await node.ask('memory')).megabytes)
    }
    const [small, large] = sizes
    const commitGrowth = twoPlaces(median(large.rates.map((rate, at) => rate / small.rates[at])))
    return {
      ratios: { commitGrowth, search: large.search, searchSmall: small.search },
      spaces: Object.fromEntries(sizes.map(({ records, figures }) => [records, figures])),
    }
  } finally {
    await Promise.all(sides.map((side) => side.close()))
  }
}
