// The real gate on the real store, whose writes alone are told not to wait for the disk.
import { randomBytes } from 'node:crypto'
import { syncBuiltinESMExports } from 'node:module'
import os from 'node:os'
import { join } from 'node:path'
import { ClassicLevel } from 'classic-level'
import sodium from 'sodium-native'
import { z } from 'zod'
import { openHome } from '../../dist/node/open-home.js'
import { run } from '../../dist/node/run.js'
import { mapValues, median, twoPlaces } from './figures.js'
import { obey } from './process.js'

const [NONCES, ROUND, IN_FLIGHT] = [100_000, 10_000, 32]
const NOTHING = {
  name: 'bench.nothing',
  profile: 'bench',
  input: z.unknown(),
  changesState: false,
  handle: () => null,
}

async function open(home) {
  const limits = { rate: 1e6, peerRate: 1e6 }
  const options = {
    home,
    passphrase: 'bench',
    env: {},
    log() {},
    settings: { port: 0, api: { port: 0 }, limits },
  }
  return run(await openHome(options), options)
}

function skipSyncs() {
  ClassicLevel.prototype.batch = function () {
    const made = Object.getPrototypeOf(ClassicLevel.prototype).batch.call(this)
    return Object.assign(made, { _write: made._write.bind(made, { sync: false }) })
  }
}

function perSecond(start) {
  return (1000 * ROUND) / (performance.now() - start)
}

function bare() {
  const [publicKey, secretKey, signature, message] = [32, 64, 64, 600].map((size) => randomBytes(size))
  sodium.crypto_sign_keypair(publicKey, secretKey)
  sodium.crypto_sign_detached(signature, message, secretKey)
  const start = performance.now()
  for (let at = 0; at < ROUND; at++)
    if (!sodium.crypto_sign_verify_detached(signature, message, publicKey))
      throw new Error('it does not verify')
  return perSecond(start)
}

obey({
  async measure({ folder, rounds, cores }) {
    skipSyncs()
    if (cores !== undefined) {
      os.availableParallelism = () => cores
      syncBuiltinESMExports()
    }
    const [{ core: sender }, { core }] = [
      await open(join(folder, 'sender')),
      await open(join(folder, 'gate')),
    ]
    core.gate.add(NOTHING)
    core.acquaintances.push(() => 'named')
    const order = { to: core.self.did, method: NOTHING.name, profile: NOTHING.profile }
    async function gate() {
      const all = []
      while (all.length < ROUND)
        all.push(
          Buffer.from(
            (await sender.wire.sign({ ...order, body: { input: randomBytes(441).toString('base64') } })).text,
          ),
        )
      const start = performance.now()
      const take = async () => {
        while (all.length > 0) {
          const { refusal } = await core.gate.receive(all.pop())
          if (refusal) throw refusal
        }
      }
      await Promise.all(Array.from({ length: IN_FLIGHT }, take))
      return perSecond(start)
    }
    for (let held = 0; held < NONCES; held += ROUND) await gate()
    const runs = []
    while (runs.length < rounds) runs.push({ gate: await gate(), libsodium: bare() })
    return {
      ratios: { verification: twoPlaces(median(runs.map((one) => one.gate / one.libsodium))) },
      verifiedPerSecond: mapValues(runs[0], (_rate, name) =>
        Math.round(median(runs.map((one) => one[name]))),
      ),
    }
  },
})
