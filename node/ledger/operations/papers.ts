import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { type Difference, pageCountOf } from '../../../protocol/ledger.ts'
import { AnyObject } from '../../../protocol/shape.ts'
import { defineOperation, listOf, Paging, PagingByNumber, Wait } from '../../core/api/operation.ts'
import { readJson } from '../../core/store/store.ts'
import { Peer } from '../../identity/index.ts'
import { accountName } from '../accounts.ts'
import { actOn } from '../apply.ts'
import { heal } from '../heal.ts'
import { allUnder, type Ledger, merged } from '../ledger.ts'
import { canDial, collect } from '../papers/carry.ts'
import { LISTED, LISTED_BY_PEER, linesOn, type Paper, readPaper, signerKey } from '../papers/paper.ts'
import { resend } from '../papers/queue.ts'
import { issueStatement } from '../statements.ts'
import { DifferenceView, differenceView, PaperView, viewOf } from '../views.ts'
import { atRest, requirePaper } from './await.ts'
import { Id } from './inputs.ts'

const Signed = z.object({ id: z.string(), head: AnyObject, document: AnyObject })
const OnePage = z.strictObject({ id: Id, cursor: PagingByNumber.cursor })

async function pageOf<One>(
  { core }: Ledger,
  paper: Paper,
  cursor = '0',
): Promise<{ items: One[]; next?: string }> {
  const next = Number(cursor) + 1
  const items = await linesOn<One>(core, paper, Number(cursor))
  return next < pageCountOf(paper.head) ? { items, next: String(next) } : { items }
}

export const paperOperations = {
  'ledger.statement': defineOperation({
    route: 'POST /v1/ledger/statements',
    summary: "Sign a statement of all that is open with a peer, and send it. It waits for the peer's verdict",
    scope: 'admin',
    input: z.strictObject({ peer: Peer, wait: Wait }),
    output: PaperView,
    async handle({ peer, wait }, asker, ledger: Ledger) {
      const { core, peers } = ledger
      const did = await peers.resolveName(peer, asker.principal)
      if (core.standing(did) !== 'named' && (await accountName(core, did)) === undefined) {
        throw new Refusal('not_found', `this node has no account with ${did}`, {
          hint: 'One begins with the first priced task that completes. See "anp-node ledger show".',
        })
      }
      const { id } = await actOn(ledger, did, () => issueStatement(ledger, did, asker.principal.name))
      return atRest(ledger, id, wait, asker)
    },
  }),

  'ledger.sync': defineOperation({
    route: 'POST /v1/ledger/sync',
    summary:
      'Fetch the papers that wait at a peer, ask about unknown tasks, and send again what it has not taken',
    scope: 'admin',
    input: z.strictObject({ peer: Peer }),
    output: z.object({ peer: z.string(), dialled: z.boolean().describe('False if the peer has no address') }),
    async handle({ peer }, { principal }, ledger: Ledger) {
      const did = await ledger.peers.resolve(peer, principal)
      await resend(ledger.core, did)
      const dialled = await canDial(ledger, did)
      if (dialled) await collect(ledger, did)
      await actOn(ledger, did, () => heal(ledger, did))
      return { peer: did, dialled }
    },
  }),

  'ledger.papers': defineOperation({
    route: 'GET /v1/ledger/papers',
    summary: 'List the statements, payments and waivers, sent and received, newest first',
    scope: 'admin',
    input: z.strictObject({
      peer: Peer.optional(),
      kind: PaperView.shape.kind.optional(),
      state: PaperView.shape.state.optional(),
      ...Paging,
    }),
    output: listOf(PaperView.omit({ differences: true })),
    async handle({ peer, kind, state, limit, cursor }, { principal }, ledger: Ledger) {
      const { core, peers } = ledger
      const prefixes =
        peer === undefined
          ? [LISTED]
          : allUnder(core, LISTED_BY_PEER, await peers.resolveName(peer, principal))
      const items: PaperView[] = []
      let next: string | undefined
      for await (const page of merged(core, prefixes, { before: cursor, reverse: true })) {
        for (const [key, id] of page) {
          if (items.length === limit) return { items, next }
          next = key
          const paper = await readPaper(core, id)
          if (paper === undefined) continue
          const { differences: _differences, ...view } = await viewOf(ledger, paper)
          if ((kind ?? view.kind) === view.kind && (state ?? view.state) === view.state) items.push(view)
        }
      }
      return { items }
    },
  }),

  'ledger.paper': defineOperation({
    route: 'GET /v1/ledger/papers/{id}',
    summary: 'One statement, payment or waiver. It waits for its delivery, and for a statement, its verdict',
    scope: 'admin',
    input: z.strictObject({ id: Id, wait: Wait }),
    output: PaperView,
    handle: ({ id, wait }, asker, ledger: Ledger) => atRest(ledger, id, wait, asker),
  }),

  'ledger.differences': defineOperation({
    route: 'GET /v1/ledger/papers/{id}/differences',
    summary: "Every task that a statement's verdict names, a page at a time",
    scope: 'admin',
    input: OnePage,
    output: listOf(DifferenceView),
    async handle({ id, cursor }, _asker, ledger: Ledger) {
      const { answer = '', isOwn } = await requirePaper(ledger, id)
      const verdict = await readPaper(ledger.core, answer)
      if (verdict === undefined) return { items: [] }
      const { items, next } = await pageOf<Difference>(ledger, verdict, cursor)
      return { items: items.map((one) => differenceView(one, isOwn)), next }
    },
  }),

  'ledger.signed': defineOperation({
    route: 'GET /v1/ledger/papers/{id}/signed',
    summary: 'A paper and its answer as they were signed, less their lines',
    scope: 'admin',
    input: z.strictObject({ id: Id }),
    output: z.object({ successions: z.array(AnyObject), paper: Signed, answer: Signed.optional() }),
    async handle({ id }, _asker, ledger: Ledger) {
      const { core } = ledger
      const signed = async ({ id, head }: Paper): Promise<z.output<typeof Signed>> => ({
        id,
        head: head as JsonObject,
        document: (await readJson<JsonObject>(core.store, signerKey(id))) as JsonObject,
      })
      const paper = await requirePaper(ledger, id)
      const answer = await readPaper(core, paper.answer ?? '')
      if (answer === undefined) return { successions: [], paper: await signed(paper) }
      const successions = [
        ...core.lineage.between(paper.head.audience, answer.head.issuer),
        ...core.lineage.between(answer.head.audience, paper.head.issuer),
      ]
      return { successions, paper: await signed(paper), answer: await signed(answer) }
    },
  }),

  'ledger.lines': defineOperation({
    route: 'GET /v1/ledger/papers/{id}/lines',
    summary: 'The lines of a paper or of an answer, as they were signed, a page at a time',
    scope: 'admin',
    input: OnePage,
    output: listOf(AnyObject),
    async handle({ id, cursor }, _asker, ledger: Ledger) {
      const paper = (await readPaper(ledger.core, id)) ?? (await requirePaper(ledger, id))
      return pageOf<JsonObject>(ledger, paper, cursor)
    },
  }),
}
