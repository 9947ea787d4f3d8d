import { z } from 'zod'
import { isObject } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { DISCOVERY_PROFILE } from '../../../protocol/negotiation.ts'
import { ANYONE } from '../../../protocol/rules.ts'
import { AnyObject, Name, readShape } from '../../../protocol/shape.ts'
import { Capability } from '../../../protocol/terms.ts'
import { defineOperation, listOf, Paging, pageOf } from '../../core/api/operation.ts'
import type { Identity } from '../identity.ts'
import { describe } from '../methods/describe.ts'
import type { BridgedPeer } from '../peers.ts'

export const Peer = z
  .string()
  .min(1)
  .max(2048)
  .describe('A DID, the URL of a node, a multiaddress, a handle or a saved name')
export const Who = z
  .string()
  .min(1)
  .max(2048)
  .describe('A peer, domain:<host>[/path], credential:<Type>@<issuer>[,<condition>]… or anyone')

export const PeerName = Name.refine((name) => name !== ANYONE, 'must not be "anyone", which is a rule')

const Saved = z.object({ name: z.string(), did: z.string(), addedAt: z.string() })
const Block = z.object({ rule: z.string(), blockedAt: z.string() })
const Described = z.object({ name: z.string(), description: z.string(), capabilities: z.array(Capability) })

export const peerOperations = {
  'peers.add': defineOperation({
    route: 'POST /v1/peers',
    summary: 'Save a peer under a name',
    scope: 'admin',
    input: z.strictObject({
      name: PeerName,
      peer: Peer,
    }),
    output: Saved,
    async handle({ name, peer }, { principal }, { core, peers }: Identity) {
      const did = await peers.resolve(peer, principal)
      const key = peers.saved.keyOf(name)
      return core.transact(async (work) => {
        const before = await work.get<z.output<typeof Saved>>(key)
        if (before !== undefined && core.lineage.same(before.did, did)) return { ...before, did }
        const owner = before?.did ?? (await work.get<BridgedPeer>(peers.bridged.keyOf(name)))?.url
        if (owner !== undefined) {
          throw new Refusal('conflict', `${name} is already the name of ${owner}`, {
            hint: `Choose another name, or first run "anp-node peer remove ${name}".`,
          })
        }
        const saved = { name, did, addedAt: timestamp(work.now) }
        work.put(key, saved)
        work.audit('peer.added', { name, peer: did, by: principal.name })
        return saved
      })
    },
  }),

  'peers.list': defineOperation({
    route: 'GET /v1/peers',
    summary: 'List the saved peers that the token reaches',
    scope: 'agent',
    input: z.strictObject(Paging),
    output: listOf(Saved.extend({ blocked: z.boolean() })),
    handle(paging, { principal }, { core, peers }: Identity) {
      const shown = peers.saved.all().filter(({ did }) => peers.reach(principal, did)?.length !== 0)
      const rows = shown.map((peer) => ({
        ...peer,
        did: core.lineage.latest(peer.did),
        blocked: peers.isBlocked(peer.did),
      }))
      return pageOf(rows, ({ name }) => name, paging)
    },
  }),

  'peers.show': defineOperation({
    route: 'GET /v1/peers/{peer}',
    summary: 'Ask a peer who it is and what it offers',
    scope: 'agent',
    input: z.strictObject({ peer: Peer }),
    output: Described.extend({ did: z.string(), blocked: z.boolean(), document: AnyObject }),
    async handle({ peer }, { principal }, { core, peers, ask }: Identity) {
      const to = await peers.resolve(peer, principal)
      const signed = await ask({ to, method: describe.name, profile: DISCOVERY_PROFILE, body: {} })
      const did = core.lineage.latest(to)
      if (!isObject(signed) || signed.did !== did)
        throw new Refusal('bad_signature', `${did} described another agent`)
      return core.documents.check(did, (document) => {
        document.verify(signed, 'the description')
        const described = readShape(Described, signed, 'the description')
        return { did, ...described, blocked: peers.isBlocked(did), document: document.json }
      })
    },
  }),

  'peers.remove': defineOperation({
    route: 'DELETE /v1/peers/{name}',
    summary: 'Forget a saved name. Rules that name its DID stay',
    scope: 'admin',
    input: z.strictObject({ name: z.string() }),
    output: Saved,
    handle: ({ name }, { principal }, { core, peers }: Identity) =>
      core.transact(async (work) => {
        const key = peers.saved.keyOf(name)
        const saved = await work.get<z.output<typeof Saved>>(key)
        if (saved === undefined) {
          throw new Refusal('not_found', `no peer is saved as ${quote(name)}`, {
            hint: 'See "anp-node peer list".',
          })
        }
        work.delete(key)
        work.audit('peer.removed', { name, peer: saved.did, by: principal.name })
        return saved
      }),
  }),

  'blocks.add': defineOperation({
    route: 'POST /v1/blocks',
    summary: 'Refuse new work from and to someone, whatever other rules say',
    scope: 'admin',
    input: z.strictObject({ who: Who }),
    output: Block,
    async handle({ who }, { principal }, { core, peers }: Identity) {
      const rule = await peers.readRule(who, principal)
      return core.transact((work) => {
        const block = { rule, blockedAt: timestamp(work.now) }
        work.put(peers.blocked.keyOf(rule), block)
        work.audit('peer.blocked', { rule, by: principal.name })
        return block
      })
    },
  }),

  'blocks.list': defineOperation({
    route: 'GET /v1/blocks',
    summary: 'List the block rules',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(Block),
    handle: (paging, _asker, { peers }: Identity) => pageOf(peers.blocked.all(), ({ rule }) => rule, paging),
  }),

  'blocks.remove': defineOperation({
    route: 'DELETE /v1/blocks/{who}',
    summary: 'Lift a block',
    scope: 'admin',
    input: z.strictObject({ who: Who }),
    output: Block,
    async handle({ who }, { principal }, { core, peers }: Identity) {
      const typed = await peers.readRule(who, principal)
      // It may have been blocked under an earlier DID.
      const rule = core.lineage.namesOf(typed).find((name) => peers.blocked.get(name) !== undefined) ?? typed
      return core.transact(async (work) => {
        const block = await work.get<z.output<typeof Block>>(peers.blocked.keyOf(rule))
        if (block === undefined) {
          throw new Refusal('not_found', `${rule} is not on the block list`, {
            hint: 'See "anp-node peer list --blocked".',
          })
        }
        work.delete(peers.blocked.keyOf(rule))
        work.audit('peer.unblocked', { rule, by: principal.name })
        return block
      })
    },
  }),
}
