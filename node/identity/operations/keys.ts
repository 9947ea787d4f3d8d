import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { MAX_SUCCESSIONS } from '../../../did/succession.ts'
import { timestamp } from '../../../did/time.ts'
import { placeAt } from '../../../protocol/hub.ts'
import { Duration, defineOperation, listOf } from '../../core/api/operation.ts'
import { planChange } from '../change.ts'
import type { Identity } from '../identity.ts'
import { KeyAnswer, KeyRequest } from '../keys/ceremony.ts'
import { OFFLINE, RootFile } from '../keys/key-file.ts'
import type { Keyring, Rotatable } from '../keys/keyring.ts'
import { didAt, keysOf, rootKeyId, signingKeyId } from '../own-document.ts'
import { outlineOf, type Published } from '../published.ts'

const LOCAL = 'local'

const Place = z.string().min(1).max(2048).optional()

export const Changed = z.object({
  did: z.string(),
  url: z.string(),
  keyId: z.string().describe('The signing key'),
  rootKey: z.string(),
  previousDid: z.string().optional(),
  graceUntil: z.string().optional().describe('Until when what the retired key asserted still counts'),
  deactivated: z.boolean(),
  warning: z.string().optional().describe('Given if a hub could not be told yet'),
  request: KeyRequest.optional().describe(
    'Given if the root is offline. Nothing has changed until its answer is applied',
  ),
})
export type Changed = z.output<typeof Changed>

/** Runs a change, and says how the node stands after it. */
export async function report(
  { own, announce }: Identity,
  change: () => Promise<KeyRequest | undefined>,
): Promise<Changed> {
  const before = own.did
  const request = await change()
  const warning = request === undefined ? await announce() : undefined
  const { did, url = '', signer, rootKey, isDeactivated, published } = own
  const graceUntil = published.grace && timestamp(published.grace.untilMs)
  const previousDid = before === did ? undefined : before
  return {
    did,
    url,
    keyId: signer.keyId,
    rootKey,
    previousDid,
    graceUntil,
    deactivated: isDeactivated,
    warning,
    request,
  }
}

/** A key in a device is replaced by one from that device, never by one in the home, unless the operator says so. */
function nextPlace(
  { current }: Keyring,
  role: Rotatable,
  given: string | undefined,
): { uri: string | undefined } {
  const place = given ?? current[role].place
  return { uri: place === LOCAL || (place === OFFLINE && given === undefined) ? undefined : place }
}

function requireLocalRoot({ current: { root } }: Keyring): void {
  if (root.place === undefined) return
  throw new Refusal(
    'conflict',
    `the root is not in the home: it is ${root.place === OFFLINE ? OFFLINE : `at ${root.place}`}`,
    {
      hint: 'See "anp-node key list".',
    },
  )
}

/** Peers follow only so many successions back to the root that a place at a hub is named for. */
function checkPlaceIsProvable({ url, former = [] }: Published): void {
  const hub = placeAt(url)?.hub
  if (hub === undefined || former.filter((one) => one.url === url).length < MAX_SUCCESSIONS) return
  throw new Refusal(
    'conflict',
    `the root has changed ${MAX_SUCCESSIONS} times at ${url}, which is the most`,
    {
      hint: `First take a new place with "anp-node move --via ${hub}".`,
    },
  )
}

export const keyOperations = {
  'keys.list': defineOperation({
    route: 'GET /v1/keys',
    summary: "List the node's keys, present and past",
    scope: 'admin',
    input: z.strictObject({}),
    output: listOf(
      z.object({
        role: z.enum(['root', 'signing', 'libp2p']),
        state: z.enum(['current', 'waiting', 'grace', 'retired']),
        id: z.string().optional().describe('Its DID URL, while the document lists it'),
        publicKey: z.string(),
        place: z.string().optional().describe('"local", "offline", or the URI of its signer'),
        retiredAt: z.string().optional(),
        graceUntil: z.string().optional(),
      }),
    ),
    handle(_input, _asker, { own: { did, url, keyring, published } }: Identity) {
      const { retiring } = keysOf(published.document)
      const items = keyring.all().map(({ role, publicKey, place = LOCAL, retiredAt, isStaged }) => {
        if (isStaged) return { role, state: 'waiting' as const, publicKey, place }
        const id = role === 'root' && url !== undefined ? rootKeyId(did) : signingKeyId(did, publicKey)
        if (retiredAt === undefined)
          return { role, state: 'current' as const, id: role === 'libp2p' ? undefined : id, publicKey, place }
        if (publicKey !== retiring || published.grace === undefined)
          return { role, state: 'retired' as const, publicKey, retiredAt }
        return {
          role,
          state: 'grace' as const,
          id,
          publicKey,
          retiredAt,
          graceUntil: timestamp(published.grace.untilMs),
        }
      })
      return { items }
    },
  }),

  'keys.rotate': defineOperation({
    route: 'POST /v1/keys/rotate',
    summary: 'Replace the signing key, or the root and with it a did:wba',
    scope: 'admin',
    input: z.strictObject({
      compromised: z.boolean().default(false).describe('The signing key leaves the document at once'),
      root: z.boolean().default(false),
      grace: Duration.optional().describe('In place of keys.grace'),
      signer: Place.describe('The URI of the new signing key, or "local"'),
      rootSigner: Place.describe('The URI of the new root, or "local"'),
    }),
    output: Changed,
    async handle({ compromised, root, grace, signer, rootSigner }, { principal }, identity: Identity) {
      const { settings, clock } = identity.core
      const { keyring } = identity.own
      if (rootSigner !== undefined && !root) {
        throw new Refusal('invalid_input', 'a root signer is for a new root', {
          hint: 'Add --root, which changes a did:wba.',
        })
      }
      if (grace !== undefined && (compromised || root)) {
        throw new Refusal('invalid_input', 'only a routine rotation has a grace period', {
          hint: 'Leave out --grace.',
        })
      }
      return report(identity, () =>
        identity.steward.carryOut(async (before) => {
          const old = outlineOf(before)
          if (root) checkPlaceIsProvable(before)
          const keys = await keyring.stage({
            root: root ? nextPlace(keyring, 'root', rootSigner) : undefined,
            signing:
              !root || compromised || signer !== undefined
                ? nextPlace(keyring, 'signing', signer)
                : undefined,
          })
          const did = didAt(settings.didMethod as 'wba' | 'web', old.url, keys.root)
          const graceMs = compromised || root ? 0 : (grace ?? settings.keys.grace)
          const predecessor = did === old.did ? old.predecessor : old.did
          const next = {
            ...old,
            did,
            keys,
            predecessor,
            retiring: graceMs > 0 ? old.keys.signing : undefined,
          }
          const change = planChange(before, next, {
            form: settings.documentProof,
            nowMs: clock.now(),
            graceMs,
          })
          const facts = {
            did,
            key: signingKeyId(did, keys.signing),
            previous: signingKeyId(old.did, old.keys.signing),
          }
          change.audit = [
            root ? 'key.root_rotated' : 'key.rotated',
            { ...facts, root: keys.root, compromised, by: principal.name },
          ]
          change.isUrgent = compromised || root
          return change
        }),
      )
    },
  }),

  'keys.deactivate': defineOperation({
    route: 'POST /v1/keys/deactivate',
    summary: 'End the DID for good, with no successor',
    scope: 'admin',
    input: z.strictObject({ did: z.string().describe("The node's DID, as a confirmation") }),
    output: Changed,
    handle: ({ did }, { principal }, identity: Identity) =>
      report(identity, () =>
        identity.steward.carryOut((before) => {
          const { settings, clock } = identity.core
          if (did !== before.did) throw new Refusal('conflict', `this node is ${before.did}, not ${did}`)
          const change = planChange(before, undefined, { form: settings.documentProof, nowMs: clock.now() })
          change.audit = ['identity.deactivated', { did, by: principal.name }]
          return change
        }),
      ),
  }),

  'keys.apply': defineOperation({
    route: 'POST /v1/keys/apply',
    summary: 'Finish a change with the signatures of the offline root',
    scope: 'admin',
    input: z.strictObject({ answer: KeyAnswer }),
    output: Changed,
    handle: ({ answer }, _asker, identity: Identity) =>
      report(identity, () => identity.steward.complete(answer)),
  }),

  'keys.exportRoot': defineOperation({
    route: 'POST /v1/keys/root/export',
    summary: "The root, sealed under the home's passphrase or secret",
    scope: 'admin',
    input: z.strictObject({}),
    output: RootFile,
    handle: (_input, { principal }, { core, own, steward }: Identity) =>
      steward.inTurn(async () => {
        requireLocalRoot(own.keyring)
        await core.transact((work) =>
          work.audit('key.root_exported', { root: own.rootKey, by: principal.name }),
        )
        return own.keyring.exportRoot()
      }),
  }),

  'keys.dropRoot': defineOperation({
    route: 'POST /v1/keys/root/drop',
    summary: 'Erase the root from the home, once its export is safe',
    scope: 'admin',
    input: z.strictObject({ publicKey: z.string().describe('That of the exported root') }),
    output: z.object({ rootKey: z.string() }),
    handle: ({ publicKey }, { principal }, { core, own, steward }: Identity) =>
      steward.inTurn(async () => {
        requireLocalRoot(own.keyring)
        if (publicKey !== own.keyring.current.root.publicKey) {
          throw new Refusal('conflict', 'the root has changed since that export', {
            hint: 'Export it again.',
          })
        }
        await core.transact((work) =>
          work.audit('key.root_offline', { root: own.rootKey, by: principal.name }),
        )
        await own.keyring.dropRoot()
        return { rootKey: own.rootKey }
      }),
  }),
}
