import type { JsonObject } from '../../../did/json.ts'
import { grantId } from '../../../protocol/spaces/grant.ts'
import { sleep } from '../../core/world.ts'
import { type Checks, demand, given, once } from '../check.ts'
import { refuses } from '../envelopes.ts'
import {
  callSpace,
  commit,
  forget,
  holding,
  newKey,
  outcomeText,
  passOn,
  propose,
  put,
  read,
  signed,
  submit,
} from '../proposals.ts'
import { fresh, impostor, type Subject, stranger } from '../subject.ts'

const RIVALS = 4
const BRIEF_MS = 3000
const A_WHILE_MS = 60_000
const WRITING = 'anp-node protocol/spaces.md#anpnodespacepropose'
const EVERY_USE = 'anp-node protocol/spaces.md#every-use'
const DECISION = 'anp-node protocol/kernel.md#the-decision'

const firstWrite = once(async (subject) => {
  const holder = await holding(subject)
  const key = newKey(subject, holder)
  const [id, body] = [fresh(subject), `A note by ${fresh(subject)}`]
  const request = await signed(subject, holder, put(subject, key, { body }), id)
  const outcome = await submit(subject, holder, request)
  demand(outcome.disposition === 'commit', `it came to ${outcomeText(outcome)}`)
  demand((await read(subject, holder, key))?.content.body === body, 'what was committed cannot be read back')
  return { holder, key, id, request, outcome }
})

const written = (subject: Subject): ReturnType<typeof firstWrite> =>
  given(firstWrite(subject), 'spaces.write')

export const spaces: Checks = {
  write: {
    title: 'A write commits under a signed receipt, and can be read',
    clause: WRITING,
    run: firstWrite,
  },
  idempotence: {
    title: 'The same proposal again has the same outcome, and no second effect',
    clause: WRITING,
    async run(subject) {
      const { holder, key, request, outcome } = await written(subject)
      const again = await submit(subject, holder, request)
      demand(
        again.disposition === 'commit' && again.seq === outcome.seq,
        `it came to ${outcomeText(again)} at ${again.seq}`,
      )
      demand((await read(subject, holder, key))?.revision === 1, 'the record has a second revision')
    },
  },
  conflict: {
    title: 'Another proposal under the same id is refused',
    clause: WRITING,
    async run(subject) {
      const { holder, key, id } = await written(subject)
      const other = await signed(subject, holder, put(subject, key), id)
      await refuses(
        callSpace(subject, holder.as, 'propose', other),
        'another proposal under a used id',
        'idempotency_conflict',
      )
    },
  },
  proof: {
    title: 'A proposal that its proposer did not sign is refused',
    clause: WRITING,
    async run(subject) {
      const { holder, key } = await written(subject)
      const forged: JsonObject = await signed(
        subject,
        { ...holder, as: impostor(subject) },
        put(subject, key),
      )
      await refuses(
        callSpace(subject, holder.as, 'propose', forged),
        'a proposal with a forged proof',
        'bad_signature',
      )
    },
  },
  stale: {
    title: 'A write that expects another revision is rejected',
    clause: DECISION,
    async run(subject) {
      const { holder, key } = await written(subject)
      const outcome = await propose(subject, holder, put(subject, key, { ifRevision: 99 }))
      demand(outcome.code === 'stale', `it came to ${outcomeText(outcome)}`)
    },
  },
  concurrency: {
    title: 'Of concurrent writes on one revision, exactly one commits',
    clause: DECISION,
    async run(subject) {
      const { holder } = await written(subject)
      const key = newKey(subject, holder)
      const rivals = Array.from({ length: RIVALS }, () =>
        propose(subject, holder, put(subject, key, { ifRevision: 0 })),
      )
      await Promise.allSettled(rivals)
      const commits = (await Promise.all(rivals)).filter(({ disposition }) => disposition === 'commit').length
      demand(commits === 1, `${commits} of ${RIVALS} committed`)
      demand((await read(subject, holder, key))?.revision === 1, 'the record is not at its first revision')
    },
  },
  tombstone: {
    title: 'What was forgotten is not shown, and does not come back',
    clause: WRITING,
    async run(subject) {
      await written(subject)
      const holder = await holding(subject, 'forget')
      const [key, body] = [newKey(subject, holder), `A note by ${fresh(subject)}`]
      await commit(subject, holder, put(subject, key, { body }))
      await commit(subject, holder, forget(key))
      await refuses(read(subject, holder, key), 'a read of a forgotten record', 'forgotten')
      for (const [what, place, text] of [
        ['its key', key, `${body}, changed`],
        ['its words', newKey(subject, holder), body],
      ] as const) {
        const outcome = await propose(subject, holder, put(subject, place, { body: text }))
        demand(outcome.code === 'forgotten', `a write of ${what} came to ${outcomeText(outcome)}`)
      }
    },
  },
  audience: {
    title: "Another's grant opens nothing",
    clause: EVERY_USE,
    async run(subject) {
      const { holder, key } = await written(subject)
      await refuses(
        read(subject, { ...holder, as: stranger(subject) }, key),
        "a stranger's read under this node's grant",
      )
    },
  },
  revocation: {
    title: 'A grant allows only its actions, and nothing once it is revoked',
    clause: 'anp-node protocol/spaces.md#anpnodespacerevoke',
    async run(subject) {
      const { holder, key } = await written(subject)
      const reader = await passOn(subject, A_WHILE_MS)
      demand(await read(subject, reader, key), 'a grant that was passed on does not let its audience read')
      const outcome = await propose(subject, reader, put(subject, key))
      await callSpace(subject, holder.as, 'revoke', { grant: grantId(reader.grant) })
      demand(outcome.code === 'forbidden', `a write under a grant to read came to ${outcomeText(outcome)}`)
      await refuses(read(subject, reader, key), 'a read under a revoked grant', 'grant_revoked')
    },
  },
  expiry: {
    title: 'An expired grant opens nothing',
    clause: EVERY_USE,
    async run(subject) {
      const { key } = await written(subject)
      const reader = await passOn(subject, BRIEF_MS)
      // The peer's clock may be a little behind.
      await sleep(subject.core.clock, BRIEF_MS + 1000, subject.signal)
      await refuses(read(subject, reader, key), 'a read under an expired grant', 'grant_expired')
    },
  },
}
