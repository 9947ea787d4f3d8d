import { X509Certificate } from 'node:crypto'
import { statSync } from 'node:fs'
import { resolve } from 'node:path'
import { readTextFile } from '../../config/text-file.ts'
import { ed25519 } from '../../did/ed25519.ts'
import { Refusal } from '../../did/refusal.ts'
import { CORE_PROFILE } from '../../protocol/negotiation.ts'
import { fetchDocument } from '../core/documents.ts'
import type { Identity } from './identity.ts'

export interface Finding {
  name: string
  status: 'ok' | 'warn' | 'fail'
  message: string
  hint?: string | undefined
}

type Check = (identity: Identity) => Promise<Omit<Finding, 'name'>> | Omit<Finding, 'name'>

const EXPIRY_WARNING_MS = 14 * 86_400_000
const ok = (message: string): Omit<Finding, 'name'> => ({ status: 'ok', message })

/** These go out through the network and come back in, as a peer's requests would. */
const PUBLIC_CHECKS: Record<string, Check> = {
  async document({ core: { self, egress, settings } }) {
    const served = await fetchDocument(self.did, egress, settings)
    if (served.digest === self.document.digest) return ok("the DID resolves to this node's document")
    throw new Refusal(
      'conflict',
      `the document served for ${self.did} is not this node's current one; something caches it`,
    )
  },
  async description({ core: { self }, peers }) {
    const url = self.url as string
    peers.locator.forget(url)
    const did = await peers.locator.identify(url)
    if (did === self.did) return ok(`${url} serves this node's signed description`)
    throw new Refusal('wrong_recipient', `${url} leads to another node, ${did}`)
  },
  async messages({ core: { self, wire } }) {
    await wire.call({ to: self.did, method: 'anp.get_capabilities', profile: CORE_PROFILE, body: {} })
    return ok('a signed envelope went out, came in and was verified')
  },
}

const LOCAL_CHECKS: Record<string, Check> = {
  store({ core: { intake } }) {
    intake.check()
    return ok(`it takes writes, with ${(intake.freeBytes / 2 ** 30).toFixed(1)} GiB free`)
  },
  keys({ core: { home }, keys }) {
    const paths = [home.keys, home.adminToken, ...(keys.secretPath === undefined ? [] : [keys.secretPath])]
    const open = paths.find((path) => ((statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o077) !== 0)
    if (open !== undefined && process.platform !== 'win32') {
      return { status: 'warn', message: `other users can read ${open}`, hint: `Run chmod 600 on it.` }
    }
    return ok(
      `encrypted under ${keys.secretPath === undefined ? 'a passphrase' : `the secret at ${keys.secretPath}`}`,
    )
  },
  signatures: () =>
    ed25519.name === 'sodium-native'
      ? ok('made by sodium-native')
      : {
          status: 'warn',
          message: `made by ${ed25519.name}, which is as safe but much slower`,
          hint: 'Install the optional dependency sodium-native, on a system with glibc.',
        },
  clock: ({ core: { retention } }) =>
    retention.clockIsSteady()
      ? ok('steady')
      : {
          status: 'warn',
          message: 'it has jumped, or the node was long down, so pruning is paused for up to an hour',
          hint: 'Check that the time is right.',
        },
}

const certificate: Check = ({ core: { settings, home, clock } }) => {
  const { validTo } = new X509Certificate(readTextFile(resolve(home.path, settings.tls.cert as string)))
  const leftMs = Date.parse(validTo) - clock.now()
  if (leftMs > EXPIRY_WARNING_MS) return ok(`valid until ${validTo}`)
  const message = `it ${leftMs > 0 ? 'expires' : 'expired'} on ${validTo}`
  return { status: leftMs > 0 ? 'warn' : 'fail', message, hint: 'Renew it, then restart the node.' }
}

const noAddress: Check = () => ({
  status: 'warn',
  message: 'a did:key node has no address: it can delegate, and polls for results, but cannot be called',
  hint: 'To take tasks, make a node with --url.',
})

/** `listensAt` is where the public listener is bound, which is what a proxy must be aimed at. */
export async function examine(identity: Identity, listensAt: string | undefined): Promise<Finding[]> {
  const { self, settings } = identity.core
  const checks = {
    ...(self.url === undefined ? { address: noAddress } : PUBLIC_CHECKS),
    ...(settings.tls.cert === undefined ? {} : { certificate }),
    ...LOCAL_CHECKS,
  }
  const mismatch = `The setting url is ${self.url}, and the node listens at ${listensAt}: make the first lead to the second, with paths and bodies unchanged.`
  const findings: Finding[] = []
  for (const [name, check] of Object.entries(checks)) {
    try {
      findings.push({ name, ...(await check(identity)) })
    } catch (error) {
      const { message, hint } = error as Refusal
      // A certificate that is not trusted has its own cure. Any other failure is in the way to the node.
      const isMisrouted = name in PUBLIC_CHECKS && !hint?.includes('network.ca')
      findings.push({ name, status: 'fail', message, hint: isMisrouted ? mismatch : hint })
    }
  }
  return findings
}
