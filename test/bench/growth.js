import { race } from './race.js'

export async function benchGrowth(folder, flags) {
  const contenders = {
    empty: { module: './anp.js' },
    full: { module: './anp.js', stored: Number(flags.tasks) },
  }
  // A full store goes on compacting after its turn, which would be charged to the empty one.
  const alone = (_name, measure, pair) => {
    pair.freeze(false)
    return measure().finally(() => pair.freeze(true))
  }
  const { medians, ratioOf } = await race(folder, flags, contenders, alone)
  return { ratios: { taskGrowth: ratioOf('full', 'empty') }, growth: medians }
}
