// Tells the source how its handoff ended. Until it hears, it neither writes the space nor can follow it.
import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { keyIdOf } from '../../../did/proof.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import { readJson } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { readOwnDocuments } from '../../identity/index.ts'
import { ownDocumentsFor } from '../documents.ts'
import { callPeer } from '../remote/call.ts'
import { commitKey, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { streamOf, type Taking } from './handoffs.ts'

const DONE = 'handoff.done'

export const doneLetter = (row: Taking): Omit<Letter, 'createdAtMs'> => ({
  kind: DONE,
  peer: row.peer,
  stream: streamOf(row),
  order: '1',
})

export function addDoneCourier(spaces: Spaces): void {
  const { core, handoffs } = spaces
  const rowOf = ({ stream }: Letter): Taking | undefined =>
    handoffs.takings.all().find((row) => streamOf(row) === stream)
  const close = (work: Work, letter: Letter): void => {
    const row = rowOf(letter)
    if (row !== undefined) work.delete(handoffs.takings.keyOf(row.space))
  }
  const tell = async ({ id, name, peer, seq = 0 }: Taking): Promise<void> => {
    const commit = await readJson<JsonObject>(core.store, commitKey(spaceNamed(name), seq))
    // The space has since been handed on, and removed here.
    if (commit === undefined) return
    const documents = ownDocumentsFor(await readOwnDocuments(core.store), new Set([keyIdOf(commit)]))
    await callPeer(spaces, peer, 'handoff', { step: 'done', handoff: id, commit, documents }, z.object({}))
  }
  core.outbox.addCourier(DONE, {
    async deliver(letter) {
      const row = rowOf(letter)
      if (row !== undefined) await tell(row)
      await core.transact(async (work) => {
        await core.outbox.settle(work, letter)
        close(work, letter)
      })
    },
    // Unless the source says that it waits no longer, the row stays, so that its next offer has this sent again.
    async giveUp(work, letter, { code }) {
      if (code === 'not_found') close(work, letter)
    },
  })
}
