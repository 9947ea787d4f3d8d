import type { Operation, Proposal } from '../../protocol/spaces/proposal.ts'
import type { Content, Trust } from '../../protocol/spaces/record.ts'

type Of<Op extends Operation['op']> = Extract<Operation, { op: Op }>

export interface Put extends Omit<Of<'put'>, 'digest'> {
  content: Content
  /** For what an operator has seen, or what the space held before: it is not held for review again. */
  isReviewed?: boolean | undefined
  /** For a merge: who made what it adds, who may be trusted less than the record. */
  addedBy?: Author | undefined
  /** Its Automerge document has been made already. */
  isMerged?: boolean | undefined
  /** Only a change of consent itself can lift a withdrawal. */
  setsConsent?: boolean | undefined
}

export interface Remove extends Of<'remove'> {
  isReviewed?: boolean | undefined
}

/** An operation, with the content that the proposal will hold only a digest of. */
export type Step = Put | Remove | Exclude<Operation, { op: 'put' | 'remove' }>

/** A proposal of this node's, before it is given its id, salts and authority. */
export interface Draft extends Pick<Proposal, 'base' | 'schema' | 'follows'> {
  steps: Step[]
}

export interface Author {
  writer: string
  trust: Trust
}

export const authorIn = ({ writer, trust }: Author): Author => ({ writer, trust })
