import { race } from './race.js'

export async function benchGrowth(folder, flags) {
  const contenders = {
    empty: { module: './anp.js' },
    full: { module: './anp.js', stored: Number(flags.tasks) },
  }
  const { medians, ratioOf } = await race(folder, flags, contenders)
  return { ratios: { taskGrowth: ratioOf('full', 'empty') }, growth: medians }
}
