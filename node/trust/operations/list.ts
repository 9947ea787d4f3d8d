import { z } from 'zod'
import { defineOperation, listOf, Paging, pageOf } from '../../core/api/operation.ts'
import { ISSUED_PREFIX, type Issued, noSuchCredential } from '../issuer.ts'
import type { Trust } from '../trust.ts'
import { CredentialId, CredentialView, viewChecked, viewIssued, WholeView } from '../view.ts'

// A cursor says in which of the two parts of the list it lies.
const [IN_HELD, IN_ISSUED] = ['held.', 'issued.']

export const listOperations = {
  'credentials.list': defineOperation({
    route: 'GET /v1/credentials',
    summary: 'List the credentials that the node holds, then those that it issued, newest first',
    scope: 'admin',
    input: z.strictObject({ ...Paging, role: z.enum(['held', 'issued']).optional() }),
    output: listOf(CredentialView),
    async handle({ limit, cursor = IN_HELD, role }, _asker, trust: Trust) {
      const { core, wallet } = trust
      const isPastHeld = cursor.startsWith(IN_ISSUED)
      const all = role === 'issued' || isPastHeld ? [] : wallet.all()
      const held = pageOf(all, ({ handle }) => IN_HELD + handle, { limit, cursor })
      const items = await Promise.all(held.items.map((one) => viewChecked(trust, one)))
      if (held.next !== undefined || role === 'held') return { items, next: held.next }

      const room = limit - items.length
      const last = isPastHeld ? cursor.slice(IN_ISSUED.length) : ''
      const before = last === '' ? undefined : ISSUED_PREFIX + last
      const page = await core.store.scan({ prefix: ISSUED_PREFIX, reverse: true, before, limit: room + 1 })
      for (const [, text] of page.slice(0, room)) items.push(viewIssued(core, JSON.parse(text) as Issued))
      return {
        items,
        next:
          page.length > room
            ? IN_ISSUED + (page[room - 1]?.[0].slice(ISSUED_PREFIX.length) ?? '')
            : undefined,
      }
    },
  }),

  'credentials.show': defineOperation({
    route: 'GET /v1/credentials/{id}',
    summary: "One credential, whole. One that the node issued comes under the node's present key",
    scope: 'admin',
    input: z.strictObject({ id: CredentialId }),
    output: WholeView,
    async handle({ id }, _asker, trust: Trust) {
      const { core, issuer, wallet } = trust
      const issued = await core.transact(async (work) => {
        const found = await issuer.find(work, id)
        return found && issuer.current(work, found)
      })
      if (issued !== undefined) return { ...viewIssued(core, issued), credential: issued.credential }
      const held = wallet.find(id)
      if (held === undefined) throw noSuchCredential(id, 'has')
      return { ...(await viewChecked(trust, held)), credential: held.secured }
    },
  }),
}
