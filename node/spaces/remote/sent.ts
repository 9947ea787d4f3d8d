// What this node has proposed to others' spaces, as the store holds it.
import { z } from 'zod'
import { hashText } from '../../../did/digest.ts'
import type { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import type { Grant } from '../../../protocol/spaces/grant.ts'
import { DISPOSITIONS } from '../../../protocol/spaces/kernel.ts'
import type { Proposal } from '../../../protocol/spaces/proposal.ts'
import type { Content } from '../../../protocol/spaces/record.ts'
import type { BlobInfo } from '../../core/blobs.ts'
import { sortable } from '../../core/store/store.ts'
import { Outcome } from '../outcome.ts'
import { bare, hashKey } from '../space.ts'
import { adviceOn } from './call.ts'

export interface Sent {
  /** Rises with each, and is what the operator calls it. */
  number: number
  owner: string
  name: string
  /** It is signed afresh at each attempt. Its id changes when it is taken up again. */
  proposal: Proposal & { space: string }
  grants?: Grant[] | undefined
  /** The token that asked. */
  by: string
  isTyped?: true | undefined
  /** Whether only the grant that it names may be used, as for a task. */
  isPinned?: true | undefined
  chosen?: { id: string; key: string; meaning: string } | undefined
  at: number
  verdict?: Verdict | undefined
}

/** Without a receipt, it never came before the kernel, or nobody can say. */
export type Verdict = Pick<Outcome, 'disposition' | 'code' | 'message' | 'records'> &
  Partial<Pick<Outcome, 'head' | 'seq' | 'receipt'>> & { at: number }

export interface SentContent {
  number: number
  salt: string
  content: Content
  /** Bytes that it holds here, to send before it. */
  artifact?: BlobInfo | undefined
}

/** Counts those that have no verdict. */
export const QUEUED = 'sent-queued'
export const SENT_PREFIX = 'sent/'
export const sentKey = (number: number): string => SENT_PREFIX + sortable(number)

/** A record's lie together, and in the order in which they were made, so that a tombstone can purge them. */
export const sentContentPrefix = (space: string, key?: string): string =>
  `sent-content/${bare(space)}/${key === undefined ? '' : `${hashKey(key)}/`}`
export const sentContentKey = ({ number, proposal }: Sent, key: string): string =>
  sentContentPrefix(proposal.space, key) + sortable(number)

/** The keys for which it has contents. */
export const keysWritten = ({ proposal }: Sent): string[] =>
  proposal.operations.flatMap((one) => (one.op === 'put' || one.op === 'merge' ? one.key : []))

/** Proposals to one space leave in order. */
export const streamTo = (owner: string, space: string): string =>
  `space-${hashText(owner).slice(0, 8)}-${bare(space)}`
export const streamOf = ({ owner, proposal }: Sent): string => streamTo(owner, proposal.space)

export const AnyOutcome = Outcome.partial({ head: true, seq: true, receipt: true }).extend({
  disposition: z
    .enum([...DISPOSITIONS, 'queued'])
    .describe('Only one to a peer can be queued: it is stored here, and its owner has not decided it yet'),
  sent: z.number().optional().describe('Its number among those sent to peers'),
  to: z.string().optional(),
  transfer: z
    .object({ bytes: z.number(), size: z.number() })
    .optional()
    .describe('How far its artifact is, while it is queued'),
  space: z.string().optional().describe("The peer's name for it"),
})
export type AnyOutcome = z.output<typeof AnyOutcome>

export const SentView = AnyOutcome.extend({ at: z.string(), by: z.string(), changes: z.array(z.string()) })

function hintFor({ number, verdict, proposal }: Sent): string | undefined {
  const again = `"anp-node state resend ${number}"`
  if (verdict === undefined)
    return 'It is stored, and is sent until it is answered. See "anp-node state sent".'
  const { disposition, code } = verdict
  if (disposition === 'quarantine') return "It waits for the peer's operator."
  const hasFile = proposal.operations.some((one) => one.op === 'put' && one.key.startsWith('artifact/'))
  const orDrop = hasFile ? ` "anp-node state drop ${number}" erases it here, with its file.` : ''
  if (disposition === 'defer')
    return `Nothing has changed. Once that is mended, propose it anew with ${again}.${orDrop}`
  if (code === 'too_large' && hasFile && verdict.receipt !== undefined)
    return `That limit is the peer's. If its operator raises it, ${again} proposes this anew.${orDrop}`
  if (code === 'stale') return 'Read it again, and propose anew with what is current: --if-revision N.'
  const advice = adviceOn(code)
  return advice && `${advice} Then ${again} proposes this anew.${orDrop}`
}

export function outcomeOf(sent: Sent, trouble?: Refusal): AnyOutcome {
  const { number, owner, name, chosen, proposal } = sent
  const { at: _, ...verdict } = sent.verdict ?? {
    at: 0,
    disposition: 'queued' as const,
    code: trouble?.code,
    message: trouble?.message ?? `${owner} has not answered yet`,
    records: [],
  }
  return {
    ...verdict,
    hint: hintFor(sent),
    id: chosen?.id ?? proposal.id,
    sent: number,
    to: owner,
    space: name,
  }
}

export function sentView(sent: Sent, trouble?: Refusal): z.output<typeof SentView> {
  const changes = sent.proposal.operations.map((one) => ('key' in one ? `${one.op} ${one.key}` : one.op))
  return { ...outcomeOf(sent, trouble), at: timestamp(sent.at), by: sent.by, changes }
}
