import type { Json } from '../../did/json.ts'
import { isCredentialRule } from '../../protocol/credential-rule.ts'
import type { Grant } from '../../protocol/spaces/grant.ts'
import {
  isFinal,
  MAX_MESSAGE_LENGTH,
  type Question,
  type TaskError,
  type TaskState,
} from '../../protocol/task.ts'
import type { StoredFile } from '../attachments/index.ts'
import type { Principal } from '../core/api/operation.ts'
import { sortable } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import type { Bridge } from './bridge.ts'
import type { Choice } from './requester/choice.ts'
import type { Shares } from './sharing.ts'
import type { TaskTrace } from './trace.ts'

/** One line of a task's timeline. Times in a record are milliseconds. */
export interface Moment {
  at: number
  state: TaskState
  message?: string | undefined
}

/** A hint is for this node's operator. Only a requester sets one, and its errors never travel. */
export type LocalError = TaskError & { hint?: string | undefined }

/** What travels beside the envelopes in one direction. */
export interface Cargo {
  files: StoredFile[]
  /** The input or output itself, as canonical JSON, where that is too large for an envelope. */
  value?: StoredFile | undefined
  /** Whether `files` have been let go. `value` is part of the evidence, and stays until the task is pruned. */
  released?: boolean | undefined
}

interface Common {
  /** Unique on this node. It is the requester's id for the task, unless another task here had that. */
  id: string
  /** The other party's DID, or its URL until that has answered. */
  peer: string
  capability: string
  state: TaskState
  attempt: number
  /** The number of the worker's latest change. */
  seq: number
  createdAt: number
  timeline: Moment[]
  question?: Question | undefined
  error?: LocalError | undefined
  price?: string | undefined
  inputDigest: string
  requestDigest?: string | undefined
  /** These name objects that tasks share: see `SharedObjects`. */
  termsDigest?: string | undefined
  outputSchemaDigest?: string | undefined
  /** The worker's is that of the receipt. `workerBefore` is that of the terms, if it was another. */
  documents?: { requester: string; worker: string; workerBefore?: string } | undefined
  /** Those that came with it, and end with it. */
  grants?: Grant[] | undefined
  inputs?: Cargo | undefined
  outputs?: Cargo | undefined
  /** Given where the other party runs no anp-node. `peer` is then its URL, or whoever the caller proved to be. */
  bridge?: Bridge | undefined
  trace?: TaskTrace | undefined
  /** Whose limits the task counts against, and how many stored bytes it is charged. */
  account: string
  bytes: number
}

export interface Lease {
  id: string
  /** A lease held by the node ends with the node's process. One held by the agent outlives a restart. */
  holder: 'node' | 'agent'
  /** Where it began. */
  replica?: string | undefined
  /** When the attempt has run too long. It moves on by the time spent waiting for an answer. */
  timeoutAt: number
  /** For a claimed task: when the lease lapses without a heartbeat. */
  expiresAt?: number | undefined
  askedAt?: number | undefined
  /** What the attempt's token has uploaded. Those that its output does not name go when it ends. */
  uploads?: string[] | undefined
}

export interface WorkerTask extends Common {
  role: 'worker'
  /** The requester's id for it. */
  wireId: string
  price: string
  requestDigest: string
  deadline: number
  maxAttempts: number
  /** Whether the requester has an address to push updates to. */
  pushable: boolean
  /** Whether the submit says that its requester fetches attachments. */
  takesFiles?: boolean | undefined
  /** What it still needs before a handler may have it: its attachments, or the check of an input among them. */
  awaits?: 'files' | 'check' | undefined
  /** Given where the input is checked after its acceptance, when the offer may have changed. */
  inputSchemaDigest?: string | undefined
  startedAt?: number | undefined
  /** Set after the handler could not be started: when to look again, which is 0 once it seems ready. */
  retry?: { at: number; count: number } | undefined
  lease?: Lease | undefined
  /** By this, another attempt takes up the work of one that was cut off, and so repeats nothing. */
  foothold?: Json | undefined
  /** Set once it has ended, for as long as the signer is down. Without `failure`, it completed. */
  unsigned?:
    | {
        failure?: { state: 'failed' | 'canceled' | 'expired'; error: TaskError } | undefined
        at: number
        tries: number
        retryAt: number
      }
    | undefined
  /** The latest attempt's token. It outlasts the lease, so that its holder can be told how that ended. */
  token?: { lease: string; hash: string } | undefined
  /** The name of the token that last claimed it, which may use its grants and read its files. */
  claimedBy?: string | undefined
  /** The lease under which the agent ended the task, so that it may safely say so twice. */
  endedUnder?: string | undefined
}

export interface RequesterTask extends Common {
  role: 'requester'
  /** The one that follows it to its end. */
  replica?: string | undefined
  /** The peer as it was addressed. */
  address: string
  /** The rules of the token that asked, which the DID behind a URL must still meet. */
  reach?: string[] | undefined
  /** The name of the agent token that asked, if one did. */
  by?: string | undefined
  /** Rules that the worker must meet, each of them. */
  require?: string[] | undefined
  maxPrice?: string | undefined
  /** What the worker is granted once it is known, and the token that asked, unless that was the home's. */
  share?: { spaces: Shares; by?: Principal | undefined } | undefined
  /** The requester's own deadline, and once the task is accepted, the worker's. */
  deadline?: number | undefined
  /** Whether a submit may have reached the worker. From then on only the worker's word settles the task. */
  sent: boolean
  /** Rises with each answer, and each submit known to have had no effect: the next is a new operation. */
  round: number
  cancelRequested?: boolean | undefined
  /** The attachments that are still to cross. With `outputs`, the worker has completed and its receipt is stored. */
  moving?: 'inputs' | 'outputs' | undefined
  /** Why this node asked to cancel by itself. */
  gaveUp?: string | undefined
  /** The id of the latest question that the agent answered. */
  answered?: string | undefined
  /** What is set aside for it, to whom and when, which says against which budgets' periods. */
  reserved?: { price: string; worker: string; at: number } | undefined
  /** Given where the worker was found. `address` is then a directory's word, and not the operator's. */
  choice?: Choice | undefined
  /** The store key of its idempotency key. */
  key?: string | undefined
}

export type TaskRecord = WorkerTask | RequesterTask

export const TASK_PREFIX = 'task/'
export const OPEN_PREFIX = 'task-open/'
export const ORDER_PREFIX = 'task-order/'

/** Contents lie beside the record, so that a change of state does not write them again. */
export const PARTS = ['input', 'request', 'answer', 'output', 'result'] as const

export const taskKey = (id: string): string => TASK_PREFIX + id
export const partKey = (id: string, part: (typeof PARTS)[number]): string => `task-part/${id}/${part}`
export const orderKey = ({ createdAt, id }: TaskRecord): string =>
  `${ORDER_PREFIX}${sortable(createdAt)}/${id}`

// A chatty handler must not grow a record without end. The start says most, so the middle is dropped.
const MAX_MOMENTS = 40
const KEPT_AT_START = 8

/** Cuts text to a length without splitting a character. */
export function shorten(text: string, maxLength: number): string {
  return (
    text.length > maxLength ? `${text.slice(0, maxLength - 1).replace(/[\ud800-\udbff]$/, '')}…` : text
  ).toWellFormed()
}

/** Moves a task to a state, or notes progress within the state that it has, and tells the agent. */
export function advance(
  work: Work,
  task: TaskRecord,
  state: TaskState,
  text?: string,
  at: number = work.now,
): void {
  const message = text === undefined ? undefined : shorten(text, MAX_MESSAGE_LENGTH)
  const type = state === task.state && task.timeline.length > 0 ? 'task.progress' : `task.${state}`
  task.state = state
  if (task.role === 'worker') task.seq++
  if (state !== 'input_required') task.question = undefined
  if (task.timeline.push({ at, state, message }) > MAX_MOMENTS) task.timeline.splice(KEPT_AT_START, 1)
  const { id, role, peer, capability, attempt, error } = task
  // Which tokens may hear of it cannot be told from the peer alone, where that was reached by a credential.
  const reach = task.role === 'requester' && task.reach?.some(isCredentialRule) ? task.reach : undefined
  const facts = { task: id, role, peer, capability, state, attempt, message, code: error?.code, reach }
  work.event(type, task.bridge === undefined ? facts : { ...facts, bridge: task.bridge.protocol })
}

/** Notes the worker's document at the time of the receipt. */
export function noteWorkerDocument({ documents }: TaskRecord, digest: string): void {
  if (documents === undefined || documents.worker === digest) return
  if (documents.worker !== '') documents.workerBefore = documents.worker
  documents.worker = digest
}

/** Writes a new task with its indexes. */
export function insert(work: Work, task: TaskRecord): void {
  work.putWarm(taskKey(task.id), task)
  work.mark(OPEN_PREFIX + task.id)
  work.mark(orderKey(task))
}

export function save(work: Work, task: TaskRecord): void {
  work.putWarm(taskKey(task.id), task)
  if (!isFinal(task.state)) return
  work.delete(OPEN_PREFIX + task.id)
  const { id, role, peer, capability, state, error, price } = task
  const bridge = task.bridge?.protocol
  work.audit('task.finished', { task: id, role, peer, capability, state, code: error?.code, price, bridge })
}

/** The task, if it is still open. Reading it through `work` makes any race for it a conflict. */
export async function readOpen<Task extends TaskRecord>(work: Work, id: string): Promise<Task | undefined> {
  const task = await work.get<Task>(taskKey(id))
  return task === undefined || isFinal(task.state) ? undefined : task
}
