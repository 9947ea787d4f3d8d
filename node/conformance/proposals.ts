// Reads and writes in the space that was granted for the checks. They touch only keys of their own making.
import { digestOf } from '../../did/digest.ts'
import type { Json, JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { timestamp } from '../../did/time.ts'
import { readShape } from '../../protocol/shape.ts'
import { KernelReceipt } from '../../protocol/spaces/commit.ts'
import { type Grant, grantId, grantOperation } from '../../protocol/spaces/grant.ts'
import type { Action } from '../../protocol/spaces/proposal.ts'
import { recordDigest } from '../../protocol/spaces/record.ts'
import {
  GrantsAnswer,
  ProposeAnswer,
  RecordsAnswer,
  type SharedRecord,
  SPACE_PROFILE,
} from '../../protocol/spaces/wire.ts'
import { demand, offered, once } from './check.ts'
import { call, needsProfile } from './envelopes.ts'
import { documentOf, fresh, type Party, type Subject, stranger } from './subject.ts'

/** Who acts, and under which grant. */
export interface Holder {
  as: Party
  grant: Grant
}

export interface Draft {
  operations: JsonObject[]
  records?: JsonObject[]
  grants?: Json[]
}

export type Outcome = Pick<KernelReceipt, 'disposition' | 'code' | 'seq'>

export const callSpace = (subject: Subject, as: Party, method: string, body: JsonObject): Promise<Json> =>
  call(subject, { method: `anpnode.space.${method}`, profile: SPACE_PROFILE, body, as })

const granted = once(async (subject): Promise<Grant[]> => {
  await needsProfile(subject, SPACE_PROFILE)
  const answer = await callSpace(subject, subject.core.self, 'grants', {})
  return readShape(GrantsAnswer, answer, 'its list of grants').grants.filter(
    ({ name }) => name === subject.space,
  )
})

export async function holding(subject: Subject, ...more: Action[]): Promise<Holder> {
  const { core, space } = subject
  const needed: Action[] = ['read', 'write', ...more]
  const grant = (await granted(subject)).find(({ actions }) => needed.every((one) => actions.includes(one)))
  const command = `anp-node memory add "For checks" --space ${space}, then anp-node memory share ${space} ${core.self.did} --can read,write,forget,delegate`
  return {
    as: core.self,
    grant: offered(
      grant,
      `this node may not ${needed.join(', ')} in a space named ${space}. Its operator can grant that: ${command}`,
    ),
  }
}

export function put(subject: Subject, key: string, more: { body?: string; ifRevision?: number } = {}): Draft {
  const { body = `A note by ${fresh(subject)}`, ...conditions } = more
  const [salt, content] = [fresh(subject), { body }]
  return {
    operations: [{ op: 'put', key, digest: recordDigest(key, salt, content), ...conditions }],
    records: [{ key, salt, content }],
  }
}

export const forget = (key: string): Draft => ({
  operations: [{ op: 'forget', key, reason: 'user_request' }],
})

/** A key that is taken out again when the run ends. */
export function newKey(subject: Subject, holder: Holder): string {
  const key = `memory/${fresh(subject)}`
  const draft = holder.grant.actions.includes('forget')
    ? forget(key)
    : { operations: [{ op: 'remove', key }] }
  subject.cleanups.push(async () => {
    if ((await read(subject, holder, key)) !== undefined) await propose(subject, holder, draft)
  })
  return key
}

export async function signed(
  subject: Subject,
  { as, grant }: Holder,
  { operations, ...rest }: Draft,
  id = fresh(subject),
): Promise<JsonObject> {
  const proposal = {
    type: 'Proposal',
    version: '1',
    id,
    space: grant.space,
    proposer: as.did,
    authority: grantId(grant),
    operations,
  }
  return { proposal: await addProof(proposal, as.signer, subject.core.clock.now()), ...rest }
}

/** The outcome, once its receipt has been checked. */
export async function submit(subject: Subject, { as }: Holder, body: JsonObject): Promise<Outcome> {
  const answer = readShape(ProposeAnswer, await callSpace(subject, as, 'propose', body), 'its answer')
  const { disposition, code, seq, proposalDigest } = readShape(KernelReceipt, answer.receipt, 'its receipt')
  const document = await documentOf(subject)
  document.verify(answer.receipt, 'its receipt')
  const { proof: _, ...proposal } = body.proposal as JsonObject
  demand(
    proposalDigest === digestOf(proposal) && disposition === answer.disposition,
    'its receipt is not about this outcome',
  )
  return { disposition, code, seq }
}

export async function propose(subject: Subject, holder: Holder, draft: Draft): Promise<Outcome> {
  return submit(subject, holder, await signed(subject, holder, draft))
}

export const outcomeText = ({ disposition, code }: Outcome): string =>
  code === undefined ? disposition : `${disposition} (${code})`

export async function commit(subject: Subject, holder: Holder, draft: Draft): Promise<void> {
  const outcome = await propose(subject, holder, draft)
  demand(outcome.disposition === 'commit', `a proposal that should commit came to ${outcomeText(outcome)}`)
}

export async function read(
  subject: Subject,
  { as, grant }: Holder,
  key: string,
): Promise<SharedRecord | undefined> {
  const answer = await callSpace(subject, as, 'get', { grant: grantId(grant), key })
  return readShape(RecordsAnswer, answer, 'its answer').records[0]
}

/** Passes the right to read on to a DID of the moment, so that this node's own grant need not end. */
export async function passOn(subject: Subject, forMs: number): Promise<Holder> {
  const parent = await holding(subject, 'delegate')
  const { owner, space, name, require } = parent.grant
  offered(require === undefined, 'the grant has rules, which a DID of the moment cannot meet')
  const as = stranger(subject)
  const now = subject.core.clock.now()
  const grant: Grant = {
    ...{ type: 'Grant', version: '1', issuer: parent.as.did, audience: as.did, owner, space, name },
    actions: ['read'],
    issuedAt: timestamp(now),
    expiresAt: timestamp(Math.min(now + forMs, Date.parse(parent.grant.expiresAt))),
    parent: grantId(parent.grant),
    nonce: fresh(subject),
  }
  await commit(subject, parent, {
    operations: [grantOperation(grant) as JsonObject],
    grants: [grant as JsonObject],
  })
  return { as, grant }
}
