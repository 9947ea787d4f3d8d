// docs/performance.md gives the method.
import { join } from 'node:path'
import { mapValues, median, twoPlaces } from './figures.js'
import { startSide } from './process.js'

const QUERIES_OF_A_KIND = 200
const QUERIES = 3 * QUERIES_OF_A_KIND

const totalOf = ({ ms }) => Object.values(ms).reduce((sum, one) => sum + one)

export async function benchDirectory(folder, flags) {
  const sizes = [Math.ceil(Number(flags.listings) / 10), Number(flags.listings)]
  const homeOf = (listings) => join(folder, `directory-${listings}`)
  const sides = []
  const start = (name) => {
    sides.push(startSide('directory-side.js', name, flags.profile && join(flags.profile, 'directory')))
    return sides.at(-1)
  }
  try {
    const source = start('source')
    const figures = []
    for (const listings of sizes) {
      const { url, entryBytes } = await source.ask('fill', { home: homeOf('source'), listings })
      const follower = start(`follower-${listings}`)
      figures.push({
        entryBytes,
        ...(await follower.ask('follow', { home: homeOf(listings), url, listings })),
      })
      await follower.close()
      console.error(
        `${listings} listings: followed at ${Math.round(figures.at(-1).followedPerSecond)} a second`,
      )
    }
    await source.close()

    const searched = []
    for (const [at, listings] of sizes.entries()) {
      searched.push(start(`searched-${listings}`))
      Object.assign(figures[at], await searched[at].ask('restart', { home: homeOf(listings), listings }))
    }
    const rounds = []
    // Round 0 warms up. Each round has new queries, the same at both sizes.
    for (let round = 0; round <= Number(flags.rounds); round++) {
      const pair = []
      for (const at of round % 2 === 0 ? [0, 1] : [1, 0])
        pair[at] = await searched[at].ask('search', { round, count: QUERIES_OF_A_KIND, agents: sizes[0] })
      if (round > 0) rounds.push(pair)
    }

    const tables = { listings: {}, directorySearch: {} }
    for (const [at, listings] of sizes.entries()) {
      const own = rounds.map((pair) => pair[at])
      const each = (pick, count) => median(own.map(pick)) / count
      const micros = (kind) => Math.round(1000 * each(({ ms }) => ms[kind], QUERIES_OF_A_KIND))
      tables.listings[listings] = mapValues(
        { ...figures[at], ...(await searched[at].ask('memory')) },
        Math.round,
      )
      tables.directorySearch[listings] = {
        rareMicros: micros('rare'),
        commonMicros: micros('common'),
        filtersMicros: micros('filters'),
        indexMicros: Math.round(1000 * each(({ indexMs }) => indexMs, QUERIES)),
        hits: twoPlaces(each(({ hits }) => hits, QUERIES)),
      }
    }
    const growth = (pick) => twoPlaces(median(rounds.map(([small, large]) => pick(large) / pick(small))))
    const ratios = {
      directoryGrowth: growth(totalOf),
      directoryIndexGrowth: growth(({ indexMs }) => indexMs),
    }
    return { ratios, ...tables }
  } finally {
    await Promise.all(sides.map((side) => side.close()))
  }
}
