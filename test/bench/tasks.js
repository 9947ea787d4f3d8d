import { mapValues } from './figures.js'
import { race } from './race.js'

const CONTENDERS = {
  a2a: { module: './a2a.js' },
  anp: { module: './anp.js' },
  gated: { module: './anp.js', gated: true },
  libp2p: { module: './anp.js', p2p: ['/ip4/127.0.0.1/tcp/0'] },
}
const RATIOS = { delegation: ['anp', 'a2a'], gated: ['gated', 'anp'], libp2p: ['libp2p', 'anp'] }

export async function benchTasks(folder, flags) {
  const { medians, ratioOf } = await race(folder, flags, CONTENDERS)
  return { ratios: mapValues(RATIOS, (names) => ratioOf(...names)), medians }
}
