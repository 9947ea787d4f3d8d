import type { Commit } from './commit.ts'
import { authorOf, type Operation } from './proposal.ts'
import type { Trust } from './record.ts'

/** One revision as the lineage tells of it: who wrote it, by what right, and on top of what. */
export interface Change {
  key: string
  revision: number
  op: 'put' | 'remove' | 'forget'
  /** Of a put's record. */
  digest?: string | undefined
  /** Whose words they are. */
  writer: string
  trust: Trust
  proposer: string
  token?: string | undefined
  /** `owner`, `agent`, or the digest of a grant. */
  authority: string
  /** The peer that proposed it signed that, so it is more than the committing node's word. */
  isProposerSigned?: true | undefined
  /** The restore or migration that it was part of. */
  cause?: 'restore' | 'migrate' | undefined
  seq: number
  at: string
  /** The node that committed it. */
  issuer: string
  parent: string
  head: string
}

type OnKey = Extract<Operation, { key: string }>

/** A merge counts as the put of its result. */
export function changesOf(commit: Commit, head: string): Change[] {
  const { proposal, revisions, merged = [], seq, at, issuer, parent } = commit
  let merges = 0
  const { proposer, token, authority, operations } = proposal
  const lead = operations[0]?.op
  return operations
    .filter((operation): operation is OnKey => 'key' in operation)
    .map((operation, place) => {
      const put = operation.op === 'put' ? operation : undefined
      const { writer, trust } = authorOf(proposal, put ?? {})
      return {
        key: operation.key,
        revision: revisions[place] as number,
        op: operation.op === 'merge' ? 'put' : operation.op,
        digest: operation.op === 'merge' ? merged[merges++] : put?.digest,
        writer,
        trust,
        proposer,
        token,
        authority,
        isProposerSigned: commit.proposerProof === undefined ? undefined : true,
        cause: lead === 'restore' || lead === 'migrate' ? lead : undefined,
        seq,
        at,
        issuer,
        parent: parent as string,
        head,
      }
    })
}
