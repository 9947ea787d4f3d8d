// The holder's side: asking for a grant, and passing one on.
import { z } from 'zod'
import { quote, Refusal, type RefusalCode } from '../../../did/refusal.ts'
import { findLack } from '../../../protocol/spaces/checks.ts'
import {
  Actions,
  grantId,
  grantOperation,
  inOrder,
  MAX_RULES,
  namesSet,
  Purpose,
  requestId,
  type Wish,
} from '../../../protocol/spaces/grant.ts'
import { RequestAnswer } from '../../../protocol/spaces/wire.ts'
import { defineOperation, PositiveDuration, Wait } from '../../core/api/operation.ts'
import { untilWritten } from '../../core/bell.ts'
import { Peer } from '../../identity/index.ts'
import { endingOf, type GrantRow } from '../grants/book.ts'
import { findGrant } from '../grants/find.ts'
import { draftGrant, usualLifetimeMs } from '../grants/give.ts'
import { findLender, take } from '../grants/held.ts'
import type { RequestRow } from '../grants/requests.ts'
import { GrantView, grantView, requestView } from '../grants/view.ts'
import { adviceOn, callPeer } from '../remote/call.ts'
import { SpaceName } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { GrantId, GrantTerms, onceTold, readRules } from './share.ts'

// The owner tells of its answer, but that notice has no way to a node without an address.
const ASK_AGAIN_MS = 5000

/** Asking again is harmless, and is how an answer is learnt. */
async function ask(spaces: Spaces, owner: string, wish: Wish, handles: string[]): Promise<GrantView> {
  const { core, trust, requests } = spaces
  const credentials = handles.length === 0 ? undefined : trust.wallet.secured(handles)
  const { state, grant } = await callPeer(
    spaces,
    owner,
    'request',
    { ...wish, credentials },
    RequestAnswer,
  ).catch((error: unknown) => {
    if (!(error instanceof Refusal) || error.hint !== undefined) throw error
    const open = `Its operator can save this node as a peer, or run: anp-node allow requests ${core.self.did}`
    throw new Refusal(error.code, error.message, {
      hint: error.code === 'forbidden' ? open : adviceOn(error.code),
    })
  })
  const id = requestId(core.self.did, core.lineage.latest(owner), wish)
  return core.transact(async (work) => {
    if (state === 'granted') {
      if (grant === undefined || !core.lineage.same(grant.owner, owner))
        throw new Refusal(
          'unsupported',
          `${owner} says that it grants the request, and sent no grant of its own`,
        )
      requests.drop(work, id)
      return grantView(core, await take(spaces, work, grant, { isKnown: true }))
    }
    const earlier = await requests.read(work, id)
    const row: RequestRow = { id, role: 'held', peer: owner, wish, state, at: earlier?.at ?? work.now }
    if (earlier?.state !== state) requests.save(work, row)
    return requestView(core, row)
  })
}

export const borrowOperations = {
  'memory.request': defineOperation({
    route: 'POST /v1/memory/request',
    summary:
      "Ask a peer for a grant on a space. A rule there answers at once, or else the peer's operator does",
    scope: 'agent',
    input: z.strictObject({
      peer: Peer,
      space: SpaceName,
      purpose: Purpose,
      actions: Actions.default(['read']),
      for: PositiveDuration.optional(),
      credentials: z
        .array(z.string().min(1).max(2048))
        .max(8)
        .default([])
        .describe("Ids of held credentials to show. Those that the peer's rules ask for go by themselves"),
      wait: Wait,
    }),
    output: GrantView,
    async handle({ peer, space: name, purpose, wait = 0, ...asked }, { principal, signal }, spaces: Spaces) {
      const { core, peers, trust, requests } = spaces
      if (asked.credentials.length > 0 && principal.scope !== 'admin')
        throw new Refusal('forbidden', 'only an admin token may show a credential that was not asked for')
      const handles = asked.credentials.map((id) => {
        const held = trust.wallet.find(id)
        if (held !== undefined) return held.handle
        throw new Refusal('not_found', `this node holds no credential ${quote(id)}`, {
          hint: 'See "anp-node credential list".',
        })
      })
      const owner = await peers.resolve(peer, principal)
      if (core.lineage.same(owner, core.self.did))
        throw new Refusal('invalid_input', 'that peer is this node itself')
      peers.checkUnblocked(owner)
      const wish = {
        name,
        actions: inOrder(asked.actions),
        purpose,
        seconds: asked.for && Math.ceil(asked.for / 1000),
      }
      const untilMs = core.clock.monotonic() + wait
      for (;;) {
        const view = await ask(spaces, owner, wish, handles)
        const leftMs = untilMs - core.clock.monotonic()
        if (view.state !== 'requested' || leftMs <= 0 || signal?.aborted || core.jobs.signal.aborted)
          return view
        const isAnswered = (): boolean => requests.table.get(view.id)?.state !== 'requested'
        await untilWritten(core, requests.table.keyOf(view.id), isAnswered, Math.min(leftMs, ASK_AGAIN_MS))
      }
    },
  }),

  'grants.delegate': defineOperation({
    route: 'POST /v1/grants/{id}/delegate',
    summary:
      "Pass on a grant that this node holds, no wider and no longer. The space's owner must commit that",
    scope: 'admin',
    input: z.strictObject({
      id: GrantId,
      peer: Peer,
      actions: Actions.default(['read']),
      ...GrantTerms,
      for: GrantTerms.for.describe('By default 7d, or what is left of the grant'),
      purpose: Purpose.optional(),
    }),
    output: GrantView,
    async handle({ id, peer, actions, purpose, ...asked }, { principal, signal }, spaces: Spaces) {
      const { core, peers, sender, grants } = spaces
      const parent = requirePassable(spaces, await findGrant(spaces, id))
      const { owner, space, name, task, expiresAt } = parent.grant
      const rules = await readRules(spaces, principal, asked.require)
      const require = [...(parent.grant.require ?? []), ...rules]
      if (require.length > MAX_RULES || rules.some(namesSet)) {
        const message = `a grant that is passed on has at most ${MAX_RULES} rules, and they name issuers, not this node's sets`
        throw new Refusal('invalid_input', message)
      }
      const audience = await peers.resolve(peer, principal)
      if (core.lineage.same(audience, core.self.did))
        throw new Refusal('invalid_input', 'that peer is this node itself, which has the grant already')
      peers.checkUnblocked(audience)
      const nowMs = core.clock.now()
      const forMs = asked.for ?? Math.min(usualLifetimeMs(core), Date.parse(expiresAt) - nowMs)
      const terms = { audience, actions, forMs, purpose: purpose ?? parent.grant.purpose, require, task }
      const grant = draftGrant(core, { owner, space, name, parent: parent.id }, terms, nowMs)
      const borrowed = { id: space, name, lender: await findLender(spaces, principal, owner) }
      const sent = await sender.store(
        borrowed,
        parent,
        { principal },
        { steps: [grantOperation(grant)], grants: [grant] },
      )
      const { disposition, code, message } = await sender.outcome(sent, undefined, signal)
      const row: GrantRow = { id: grantId(grant), grant, role: 'passed', by: principal.name }
      if (disposition === 'commit') return onceTold(spaces, (await grants.read(core.store, row.id)) ?? row)
      if (disposition === 'queued')
        return { ...grantView(core, row), state: 'queued' as const, deliveryNote: message }
      throw new Refusal(code as RefusalCode, message ?? 'its owner refuses it', {
        hint: `"anp-node grant show ${parent.id}" shows the most that can be passed on.`,
      })
    },
  }),
}

function requirePassable({ core }: Spaces, row: GrantRow | RequestRow): GrantRow {
  if ('wish' in row || row.role !== 'held') {
    throw new Refusal('invalid_input', 'only a grant that this node holds can be passed on', {
      hint: 'For a space of its own, use "anp-node memory share".',
    })
  }
  const ended = endingOf(row, core.clock.now())
  const objection = ended
    ? { ...ended, reason: `the grant has ended: ${ended.reason}` }
    : findLack(['delegate'], row.grant.actions)
  if (objection !== undefined)
    throw new Refusal(objection.code, objection.reason, { hint: adviceOn(objection.code) })
  return row
}
