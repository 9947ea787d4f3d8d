import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import {
  count,
  defineOperation,
  listOf,
  PagingByNumber,
  type Principal,
  Wait,
} from '../../core/api/operation.ts'
import { pages, readJson } from '../../core/store/store.ts'
import { Peer } from '../../identity/index.ts'
import { outgoingTo } from '../bytes/shipper.ts'
import { findLender, refresh } from '../grants/held.ts'
import { adviceOn } from '../remote/call.ts'
import { findGrantFor } from '../remote/courier.ts'
import { AnyOutcome, SENT_PREFIX, type Sent, SentView, sentKey, sentView, streamOf } from '../remote/sent.ts'
import type { Spaces } from '../spaces.ts'

const SentNumber = count(Number.MAX_SAFE_INTEGER)
// A page ends early rather than look through more than this for one token's.
const MAX_SCANNED = 20_000

const isOwn = (principal: Principal, { by }: Sent): boolean =>
  principal.scope === 'admin' || by === principal.name

function requireOwn(principal: Principal, number: number, sent: Sent | undefined): Sent {
  if (sent !== undefined && isOwn(principal, sent)) return sent
  throw new Refusal('not_found', `there is no sent proposal ${number}`, {
    hint: 'See "anp-node state sent".',
  })
}

export const sentOperations = {
  'state.sent': defineOperation({
    route: 'GET /v1/state/sent',
    summary: "List what this node has proposed to others' spaces, the latest first",
    scope: 'agent',
    input: z.strictObject(PagingByNumber),
    output: listOf(SentView),
    async handle({ limit, cursor }, { principal }, { core }: Spaces) {
      const items: z.output<typeof SentView>[] = []
      const before = cursor === undefined ? undefined : sentKey(Number(cursor))
      let scanned = 0
      let next: string | undefined
      for await (const page of pages(core.store, { prefix: SENT_PREFIX, reverse: true, before })) {
        for (const [, text] of page) {
          if (items.length >= limit || scanned++ >= MAX_SCANNED) return { items, next }
          const sent = JSON.parse(text) as Sent
          next = String(sent.number)
          if (isOwn(principal, sent)) items.push(sentView(sent, core.outbox.trouble(streamOf(sent))))
        }
      }
      return { items }
    },
  }),

  'state.outcome': defineOperation({
    route: 'GET /v1/state/sent/{number}',
    summary: 'The outcome of one, once the peer has decided it, an attempt has failed or the time is up',
    scope: 'attempt',
    input: z.strictObject({ number: SentNumber, wait: Wait }),
    output: AnyOutcome,
    async handle({ number, wait = 0 }, { principal, signal }, { core, sender }: Spaces) {
      const sent = requireOwn(principal, number, await readJson<Sent>(core.store, sentKey(number)))
      return sender.outcome(sent, wait, signal)
    },
  }),

  'state.drop': defineOperation({
    route: 'DELETE /v1/state/sent/{number}',
    summary: "Erase this node's copy of one that the peer has decided, with the bytes of its artifacts",
    scope: 'agent',
    input: z.strictObject({ number: SentNumber }),
    output: z.object({ sent: z.number() }),
    async handle({ number }, { principal }, { core, sender, artifacts }: Spaces) {
      const { proposal } = await core.transact(async (work) => {
        const sent = requireOwn(principal, number, await work.get<Sent>(sentKey(number)))
        if (sent.verdict === undefined) {
          throw new Refusal('conflict', `proposal ${number} is still being sent`, {
            hint: `It may yet commit. Wait with "anp-node state sent ${number} --wait 30s".`,
          })
        }
        if (sent.proposal.operations.some(({ op }) => op === 'merge')) {
          throw new Refusal('conflict', `proposal ${number} is an edit, on which later ones may build`, {
            hint: 'It goes by itself after limits.retention.',
          })
        }
        await sender.drop(work, sent)
        work.audit('proposal.dropped', { proposal: sent.proposal.id, sent: number, by: principal.name })
        return sent
      })
      await artifacts.eraseReleased(outgoingTo(proposal.space))
      return { sent: number }
    },
  }),

  'state.resend': defineOperation({
    route: 'POST /v1/state/sent/{number}/resend',
    summary: 'Propose anew one that was deferred or rejected, under the grant that this node holds now',
    scope: 'agent',
    input: z.strictObject({
      number: SentNumber,
      to: Peer.optional().describe("The space's new writer, after a handoff"),
      wait: Wait,
    }),
    output: AnyOutcome,
    async handle({ number, to, wait }, { principal, signal }, spaces: Spaces) {
      const { core, sender } = spaces
      const known = requireOwn(principal, number, await readJson<Sent>(core.store, sentKey(number)))
      const lender = await findLender(spaces, principal, to ?? known.owner)
      if (!lender.isByTask) await refresh(spaces, lender.did).catch(() => {})
      const again = await core.transact(async (work) => {
        const sent = requireOwn(principal, number, await work.get<Sent>(sentKey(number)))
        const { disposition = 'queued' } = sent.verdict ?? {}
        if (disposition !== 'defer' && disposition !== 'reject') {
          const state = {
            queued: 'is still being sent',
            commit: 'has committed',
            quarantine: 'waits for review there',
          }
          throw new Refusal('conflict', `proposal ${number} ${state[disposition]}`)
        }
        const held = lender.held().filter(({ id }) => !sent.isPinned || id === sent.proposal.authority)
        const under = findGrantFor(spaces, sent, held)
        if (under !== undefined) return sender.takeUp(work, sent, under)
        throw new Refusal('forbidden', `no live grant of ${lender.did} allows proposal ${number}`, {
          hint: adviceOn('forbidden'),
        })
      })
      return sender.outcome(again, wait, signal)
    },
  }),
}
