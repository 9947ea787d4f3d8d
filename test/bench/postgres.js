import { chmodSync } from 'node:fs'
import { join } from 'node:path'
import { startDatabase } from './database.js'
import { mapValues, twoPlaces } from './figures.js'
import { race } from './race.js'

const SIDES = ['requester', 'worker']

export async function benchPostgres(folder, flags) {
  // The server may run as another user.
  chmodSync(folder, 0o755)
  const database = await startDatabase(folder, SIDES)
  const contenders = { level: { module: './anp.js' }, postgres: { module: './anp.js', server: database.url } }
  const work = { tasks: 0 }
  try {
    const around = async (name, measure) => {
      if (name !== 'postgres') return measure()
      const before = await database.usage()
      const run = await measure()
      for (const [figure, after] of Object.entries(await database.usage()))
        work[figure] = (work[figure] ?? 0) + after - before[figure]
      work.tasks += run.tasks
      return run
    }
    const { medians, ratioOf } = await race(join(folder, 'stores'), flags, contenders, around)
    const { tasks, ...sums } = work
    const perTaskAndNode = mapValues(sums, (sum) => twoPlaces(sum / tasks / SIDES.length))
    return {
      ratios: { postgres: ratioOf('postgres', 'level') },
      stores: medians,
      database: { perTaskAndNode },
    }
  } finally {
    await database.close()
  }
}
