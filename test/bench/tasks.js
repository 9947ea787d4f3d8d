import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { generate } from 'selfsigned'
import { mapValues } from './figures.js'
import { race } from './race.js'

const CONTENDERS = {
  a2a: { module: './a2a.js' },
  anp: { module: './anp.js' },
  gated: { module: './anp.js', gated: true },
  libp2p: { module: './anp.js', p2p: ['/ip4/127.0.0.1/tcp/0'] },
  floor: { module: './floor.js' },
}
const RATIOS = {
  delegation: ['anp', 'a2a'],
  delegationFloor: ['floor', 'a2a'],
  gated: ['gated', 'anp'],
  libp2p: ['libp2p', 'anp'],
}

/** One certificate serves all, and every process that starts from now on trusts it. */
async function certify(folder) {
  const extensions = [
    { name: 'basicConstraints', cA: true },
    { name: 'subjectAltName', altNames: [{ type: 2, value: 'localhost' }] },
  ]
  const made = await generate([{ name: 'commonName', value: 'localhost' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions,
  })
  const tls = { cert: join(folder, 'tls.crt'), key: join(folder, 'tls.key') }
  writeFileSync(tls.cert, made.cert)
  writeFileSync(tls.key, made.private)
  process.env.NODE_EXTRA_CA_CERTS = tls.cert
  return tls
}

async function compare(folder, flags, contenders, ratios) {
  const { medians, ratioOf } = await race(folder, flags, contenders)
  return [mapValues(ratios, (names) => ratioOf(...names)), medians]
}

export async function benchTasks(folder, flags) {
  const [ratios, medians] = await compare(folder, flags, CONTENDERS, RATIOS)
  return { ratios, medians }
}

export async function benchTls(folder, flags) {
  const tls = await certify(folder)
  const contenders = { 'a2a-tls': { ...CONTENDERS.a2a, tls }, 'anp-tls': { ...CONTENDERS.anp, tls } }
  const [ratios, overTls] = await compare(folder, flags, contenders, {
    delegationTls: ['anp-tls', 'a2a-tls'],
  })
  return { ratios, overTls }
}
