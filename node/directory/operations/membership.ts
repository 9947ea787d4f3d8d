import { z } from 'zod'
import { hashText } from '../../../did/digest.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { MAX_SHOWN } from '../../../protocol/credential-rule.ts'
import { isUnadmitted, WireRefusal } from '../../../protocol/errors.ts'
import { defineOperation, listOf, Paging, pageOf } from '../../core/api/operation.ts'
import { Peer } from '../../identity/index.ts'
import type { Directory } from '../directory.ts'
import type { Joined } from '../member/memberships.ts'
import { explain } from '../trouble.ts'
import { checkRoom, DirectoryView, findNamed, probe, viewOfFollow, viewOfJoined } from './view.ts'

const CONFIRM_MS = 2000

const Public = z.object({
  name: z.string(),
  description: z.string(),
  offers: z.array(z.string()),
  credentials: z.array(z.string()).describe('The types of those that are shown, with all their claims'),
  multiaddrs: z.array(z.string()),
  omitted: z.array(z.string()).describe('What it should hold and does not'),
})

function publicOf({ memberships }: Directory): z.output<typeof Public> {
  const { content, shown, omitted } = memberships.author.draft()
  const { name, description, offers, multiaddrs = [] } = content
  return { name, description, offers: offers.map(({ id }) => id), credentials: shown, multiaddrs, omitted }
}

function checkHeld({ trust }: Directory, type: string): void {
  // Every credential has this type, so showing it would be showing them all.
  if (
    type !== 'VerifiableCredential' &&
    trust.wallet.all().some(({ credential }) => credential.types.includes(type))
  )
    return
  throw new Refusal('not_found', `this node holds no credential of the particular type ${quote(type)}`, {
    hint: 'See "anp-node credential list".',
  })
}

/** The row as it is once the directory has answered, or has had its time. */
async function settle({ memberships, core }: Directory, row: Joined): Promise<Joined> {
  await memberships.links.get(row.did)?.settle(core.settings.network.timeout)
  return memberships.table.get(row.did) ?? { ...row, use: 'none', listedAs: undefined }
}

export const membershipOperations = {
  'directory.join': defineOperation({
    route: 'POST /v1/directories/join',
    summary: "Use a directory, and keep this node's offers listed in it",
    scope: 'admin',
    input: z.strictObject({
      peer: Peer,
      searchOnly: z.boolean().default(false).describe('Use it without being listed'),
      show: z
        .array(z.string().max(200))
        .max(MAX_SHOWN)
        .default([])
        .describe('Types of held credential to make public'),
    }),
    output: DirectoryView.extend({ listing: Public.optional().describe('What is now public') }),
    async handle({ peer, searchOnly, show }, { principal }, directory: Directory) {
      const { core, identity, memberships } = directory
      if (searchOnly && show.length > 0) {
        const hint = 'Leave out --show, or --search-only.'
        throw new Refusal(
          'invalid_input',
          'a node that only searches has no listing to show a credential in',
          { hint },
        )
      }
      for (const type of show) checkHeld(directory, type)
      const address = identity.peers.addressOf(peer)
      const found = await identity.peers.resolve(peer, principal)
      const did = memberships.find(found)?.did ?? found
      if (memberships.table.get(did) === undefined) checkRoom(memberships.table.all().length)
      await probe(directory, found)

      const key = memberships.table.keyOf(did)
      const [before, stored] = await core.transact(async (work) => {
        const was = await work.get<Joined>(key)
        const joinedAt = was && was.use !== 'none' ? was.joinedAt : timestamp(work.now)
        const row: Joined = searchOnly
          ? { ...was, did, address, joinedAt, use: 'search', show, unlistedAtMs: work.now }
          : { did, address, joinedAt, use: 'listed', show, listedAs: was?.listedAs ?? core.self.did }
        work.put(key, row)
        work.audit('directory.joined', { peer: found, listed: !searchOnly, show, by: principal.name })
        return [was, row] as const
      })
      memberships.held.delete(did)
      const row = await settle(directory, stored)
      const fault = searchOnly ? undefined : memberships.links.get(did)?.fault
      if (fault instanceof WireRefusal && (isUnadmitted(fault) || !fault.retryable)) {
        await core.transact((work) => {
          if (before === undefined) work.delete(key)
          else work.put(key, before)
          work.audit('directory.refused', { peer: found, code: fault.code })
        })
        throw explain(directory, found, fault)
      }
      return { ...viewOfJoined(directory, row), listing: searchOnly ? undefined : publicOf(directory) }
    },
  }),

  'directory.leave': defineOperation({
    route: 'POST /v1/directories/leave',
    summary: "Stop using a directory, and withdraw this node's listing from it",
    scope: 'admin',
    input: z.strictObject({ peer: Peer }),
    output: DirectoryView,
    async handle({ peer }, { principal }, directory: Directory) {
      const { table } = directory.memberships
      const named = await findNamed(directory, table.all(), peer, principal, 'has not joined')
      const stored = await directory.core.transact(async (work) => {
        const was = (await work.get<Joined>(table.keyOf(named.did))) ?? named
        const row: Joined = { ...was, use: 'none', show: [], unlistedAtMs: was.unlistedAtMs ?? work.now }
        if (row.listedAs === undefined) work.delete(table.keyOf(row.did))
        else work.put(table.keyOf(row.did), row)
        work.audit('directory.left', { peer: row.did, by: principal.name })
        return row
      })
      return viewOfJoined(directory, await settle(directory, stored))
    },
  }),

  'directory.list': defineOperation({
    route: 'GET /v1/directories',
    summary: 'List the directories that this node has joined or follows, and how each stands',
    scope: 'admin',
    input: z.strictObject({
      ...Paging,
      confirm: z
        .union([z.boolean(), z.stringbool()])
        .default(false)
        .describe('First ask each whether it still takes the listing, for up to two seconds'),
    }),
    output: listOf(DirectoryView),
    async handle({ confirm, ...paging }, _asker, directory: Directory) {
      if (confirm) await directory.memberships.confirm(CONFIRM_MS)
      const views = [
        ...directory.memberships.table.all().map((row) => viewOfJoined(directory, row)),
        ...directory.following.table.all().map((row) => viewOfFollow(directory, row)),
      ]
      return pageOf(views, ({ since, relation, did }) => since + relation + hashText(did), paging)
    },
  }),
}
