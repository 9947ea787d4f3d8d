import { digestOf } from '../../../did/digest.ts'
import type { DidDocument } from '../../../did/document.ts'
import type { JsonObject } from '../../../did/json.ts'
import { keyIdOf } from '../../../did/proof.ts'
import { Refusal } from '../../../did/refusal.ts'
import { Digest, readShape } from '../../../protocol/shape.ts'
import { type Grant, grantOperation } from '../../../protocol/spaces/grant.ts'
import { ChosenId, type Operation, Proposal } from '../../../protocol/spaces/proposal.ts'
import { Content, recordDigest } from '../../../protocol/spaces/record.ts'
import type { ProposeBody } from '../../../protocol/spaces/wire.ts'
import type { Core } from '../../core/core.ts'

/** A peer's proposal whose signature holds, with all that its digests stand for. */
export interface PeerProposal {
  caller: DidDocument
  proposal: Proposal
  /** Its proof, if a reader of the lineage could check that. */
  proof: JsonObject | undefined
  records: Map<string, { salt: string; content: Content }>
  grants: Map<string, Grant>
}

// These go into the lineage for good, and to each follower.
const MAX_DOCUMENT_BYTES = 16 * 1024
const MAX_PROOF_LENGTH = 2048

export const isSmallDocument = (json: JsonObject): boolean =>
  Buffer.byteLength(JSON.stringify(json)) <= MAX_DOCUMENT_BYTES

const OPERATIONS: Operation['op'][] = ['put', 'merge', 'remove', 'forget', 'grant']

const invalid = (reason: string): Refusal => new Refusal('invalid_input', `the proposal ${reason}`)

/** What is refused here gets no outcome, and leaves its id free. */
export function readPeerProposal({ lineage }: Core, caller: DidDocument, body: ProposeBody): PeerProposal {
  const { proof, ...unsigned } = body.proposal
  const proposal = readShape(Proposal, unsigned, 'the proposal')
  const { id, proposer, token, authority, operations } = proposal
  if (!lineage.leadsTo(proposer, caller.did) || token !== undefined || !Digest.safeParse(authority).success)
    throw new Refusal('forbidden', 'a peer proposes in its own name, with no token, and under a grant')
  if (!ChosenId.safeParse(id).success)
    throw invalid('has an id that begins with ~, as only a writer makes them')
  caller.verify(body.proposal, 'the proposal')

  const sent = new Map(body.records.map((record) => [record.key, record]))
  const records: PeerProposal['records'] = new Map()
  const grants: PeerProposal['grants'] = new Map()
  for (const operation of operations) {
    if (!OPERATIONS.includes(operation.op)) throw invalid(`may only ${OPERATIONS.join(', ')}`)
    if (operation.op === 'put' || operation.op === 'merge') {
      const { key, digest } = operation
      const { salt = '', content } = sent.get(key) ?? {}
      if (content === undefined || recordDigest(key, salt, content as Content) !== digest)
        throw invalid(`came without the record that it names for ${key}`)
      readShape(Content, content, `the record ${key}`)
      records.set(key, { salt, content: content as Content })
    } else if (operation.op === 'grant') {
      const named = digestOf({ ...operation, effect: undefined })
      const grant = body.grants.find((one) => digestOf(grantOperation(one)) === named)
      if (grant === undefined || grant.parent !== authority || grant.issuer !== proposer)
        throw invalid('came without the grant that it names, issued by its proposer under its authority')
      grants.set(operation.grant, grant)
    }
  }
  const isCheckable =
    caller.selfCertified &&
    proposer === caller.did &&
    caller.keyIds('assertionMethod').includes(keyIdOf(body.proposal)) &&
    JSON.stringify(proof).length <= MAX_PROOF_LENGTH &&
    isSmallDocument(caller.json)
  return { caller, proposal, proof: isCheckable ? (proof as JsonObject) : undefined, records, grants }
}
