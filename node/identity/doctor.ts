import { X509Certificate } from 'node:crypto'
import { statSync } from 'node:fs'
import { resolve } from 'node:path'
import { readTextFile } from '../../config/text-file.ts'
import { Deactivated } from '../../did/document.ts'
import { ed25519 } from '../../did/ed25519.ts'
import { messageOf, Refusal } from '../../did/refusal.ts'
import { placeAt } from '../../protocol/hub.ts'
import { CORE_PROFILE } from '../../protocol/negotiation.ts'
import { fetchDocument } from '../core/egress/fetch-document.ts'
import { sourceOf } from './change.ts'
import type { Identity } from './identity.ts'
import { outlineOf } from './published.ts'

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
  keys({ core: { home }, own: { keyring: keys } }) {
    const paths = [home.keys, home.adminToken, ...(keys.secretPath === undefined ? [] : [keys.secretPath])]
    const open = paths.find((path) => ((statSync(path, { throwIfNoEntry: false })?.mode ?? 0) & 0o077) !== 0)
    if (open !== undefined && process.platform !== 'win32') {
      return { status: 'warn', message: `other users can read ${open}`, hint: `Run chmod 600 on it.` }
    }
    return ok(
      `encrypted under ${keys.secretPath === undefined ? 'a passphrase' : `the secret at ${keys.secretPath}`}`,
    )
  },
  async signer({ own: { signer, keyring, published, url }, core: { settings } }) {
    await signer.sign(Buffer.from('anp-node doctor'))
    const { root, signing } = keyring.current
    if (url !== undefined && published.source !== sourceOf(outlineOf(published), settings.documentProof)) {
      const message =
        'the document is behind this version or its settings, since the root was not at hand to sign a new one'
      return {
        status: 'warn',
        message,
        hint: 'Run "anp-node key rotate" with the root, or restart with its signer up.',
      }
    }
    if (keyring.all().some(({ isStaged }) => isStaged)) {
      const message = 'a rotation has been requested, and the old key stands until the root has signed it'
      return { status: 'warn', message, hint: 'Sign the request, then run "anp-node key apply FILE".' }
    }
    return ok(
      `the signing key is ${signing.place ?? 'local'} and signs; the root is ${root.place ?? 'local'}`,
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
  return {
    status: leftMs > 0 ? 'warn' : 'fail',
    message,
    hint: 'Renew it. The node takes the new files within seconds.',
  }
}

const predecessors: Check = async ({ own: { published }, core: { egress, settings } }) => {
  const { former = [] } = published
  for (const { did } of former) {
    const outcome = await fetchDocument(did, egress, settings).catch((error: unknown) => error)
    if (outcome instanceof Deactivated) continue
    const reason =
      outcome instanceof Error
        ? messageOf(outcome)
        : 'it serves an active document, which peers believe first'
    return {
      status: 'warn',
      message: `the earlier DID ${did} does not lead peers here: ${reason}`,
      hint: 'Keep its URL pointing at this node, with the Host header passed on, for as long as anyone may know only that.',
    }
  }
  return ok(`${former.length} earlier ${former.length === 1 ? 'DID leads' : 'DIDs lead'} here`)
}

const noAddress: Check = () => ({
  status: 'warn',
  message: 'a did:key node has no address: it can delegate, and polls for results, but cannot be called',
  hint: 'To take tasks, start it with --p2p /ip4/0.0.0.0/tcp/7402.',
})

/** `listensAt` is where the public listener is bound, which is what a proxy must be aimed at. */
export async function examine(identity: Identity, listensAt: string | undefined): Promise<Finding[]> {
  const { self, settings, wire } = identity.core
  if (self.isDeactivated) {
    const hint =
      'Keep it running while peers should learn that. For new work, make a node with another --home.'
    return [{ name: 'identity', status: 'fail', message: `${self.did} has been deactivated`, hint }]
  }
  const hub = placeAt(self.url)?.hub
  // A node cannot dial itself through a relay. The relay's own finding says whether others can.
  const { messages: _, ...hosted } = PUBLIC_CHECKS
  const checks = {
    ...(self.url === undefined && !wire.reaches(self.document) ? { address: noAddress } : {}),
    ...(self.url === undefined ? {} : hub === undefined ? PUBLIC_CHECKS : hosted),
    ...(settings.tls.cert === undefined ? {} : { certificate }),
    ...(self.formerUrls.length === 0 ? {} : { predecessors }),
    ...LOCAL_CHECKS,
  }
  const mismatch = hub
    ? `The hub ${hub} serves this. See the finding about it.`
    : `The setting url is ${self.url}, and the node listens at ${listensAt}: make the first lead to the second, with paths and bodies unchanged.`
  const findings: Finding[] = []
  for (const [name, check] of Object.entries(checks)) {
    try {
      findings.push({ name, ...(await check(identity)) })
    } catch (error) {
      const { code, message, hint } = error as Refusal
      // A certificate that is not trusted has its own cure. Any other failure is in the way to the node.
      const isMisrouted = name in PUBLIC_CHECKS && code !== 'unavailable' && !hint?.includes('network.ca')
      findings.push({ name, status: 'fail', message, hint: isMisrouted ? mismatch : hint })
    }
  }
  return findings
}
