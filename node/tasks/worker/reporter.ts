import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { timestamp } from '../../../did/time.ts'
import { type ReceiptSubject, signReceipt } from '../../../protocol/receipt.ts'
import { isFinal, MAX_ENTRIES_SENT, TASK_PROFILE } from '../../../protocol/task.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import type { Work } from '../../core/work.ts'
import { partKey, save, type WorkerTask } from '../record.ts'
import type { Tasks } from '../tasks.ts'

/** A submit whose answer is being held back, in the hope of giving the result with it. */
interface Hold {
  answeredSeq?: number
}

const UPDATE = 'task.update'
const MAX_HOLD_MS = 30_000
const ROOM_FOR_TIMELINE_BYTES = 64 * 1024

/** Tells a requester how its task stands: in the answer to its submit, or else by a push. */
export class Reporter {
  readonly #tasks: Tasks
  readonly #holds = new Map<string, Hold>()

  constructor(tasks: Tasks) {
    this.#tasks = tasks
    tasks.core.outbox.addCourier(UPDATE, { deliver: (letter) => this.#push(letter) })
  }

  /** Saves a change, with the letter that tells of it. */
  report(work: Work, task: WorkerTask): void {
    save(work, task)
    if (task.bridge !== undefined) for (const hook of this.#tasks.onBridgedChange) hook(work, task)
    if (!task.pushable) return
    const hold = this.#holds.get(task.id)
    if (hold === undefined) return this.#post(work, task)
    // If that answer is lost, the requester submits again. If it left too early, this change needs its letter.
    work.onEnd((committed) => {
      if (!committed || (hold.answeredSeq ?? task.seq) >= task.seq) return
      const { jobs, transact } = this.#tasks.core
      jobs.run('late update', () => transact((late) => this.#post(late, task)))
    })
  }

  /** Called while a submit is being stored, so that a quick handler cannot finish before the hold begins. */
  hold(work: Work, id: string): void {
    this.#holds.set(id, {})
    work.onEnd((committed) => committed || this.#holds.delete(id))
  }

  /** The status of a task, after waiting up to `waitMs` for it to end or ask. */
  async answer(id: string, waitMs = 0): Promise<string | undefined> {
    const hold = this.#holds.get(id)
    const asks = ({ state }: { state: string }): boolean => state === 'input_required'
    const task = (await this.#tasks.open.wait(id, asks, Math.min(waitMs, MAX_HOLD_MS))) as
      | WorkerTask
      | undefined
    if (hold !== undefined) hold.answeredSeq = task?.seq ?? 0
    this.#holds.delete(id)
    return task && this.#status(task)
  }

  /** As text, so that the stored result is spliced in without being parsed. */
  async #status(task: WorkerTask): Promise<string> {
    const { store, settings } = this.#tasks.core
    let result = (isFinal(task.state) && (await store.get(partKey(task.id, 'result')))) || '{}'
    if (result !== '{}' && !this.#isCurrent(task)) result = await this.#underPresentKey(result)
    // Beside a large output there is room for the last entry only.
    const crowded =
      result.length > 2 && Buffer.byteLength(result) + ROOM_FOR_TIMELINE_BYTES > settings.limits.envelope
    const moments = task.timeline.slice(crowded ? -1 : -MAX_ENTRIES_SENT)
    const status = JSON.stringify({
      task_id: task.wireId,
      state: task.state,
      seq: String(task.seq),
      attempt: String(task.attempt),
      deadline: timestamp(task.deadline),
      timeline: moments.map(({ at, state, message }, index) => {
        return { seq: String(task.seq - moments.length + 1 + index), at: timestamp(at), state, message }
      }),
      question: task.question,
      error: task.error,
    })
    return result === '{}' ? status : `${status.slice(0, -1)},${result.slice(1)}`
  }

  /** Whether the node's document is still that of the task's receipt. */
  #isCurrent({ documents }: WorkerTask): boolean {
    return documents?.worker === this.#tasks.core.self.document.digest
  }

  /** A requester checks a receipt against the document that it can look up now, which may lack the key of its time. */
  async #underPresentKey(result: string): Promise<string> {
    const { self, clock } = this.#tasks.core
    const { output, receipt } = JSON.parse(result) as {
      output?: unknown
      receipt: { credentialSubject: ReceiptSubject; proof: { verificationMethod: string } }
    }
    if (receipt.proof.verificationMethod === self.signer.keyId) return result
    return JSON.stringify({
      output,
      receipt: await signReceipt(self.did, receipt.credentialSubject, self.signer, clock.now()),
    })
  }

  // One letter a task: it is written at each attempt, so a newer change simply takes its place.
  #post(work: Work, { id, peer, seq }: WorkerTask): void {
    this.#tasks.core.outbox.post(work, { kind: UPDATE, peer, stream: id, order: 'update', revision: seq })
  }

  async #push(letter: Letter): Promise<void> {
    const { open, core } = this.#tasks
    const task = (await open.read(letter.stream)) as WorkerTask | undefined
    if (task !== undefined) {
      const body = JSON.parse(await this.#status(task)) as JsonObject
      // A receipt that is signed again makes another request, which the peer would refuse under the same id.
      const copy =
        body.receipt === undefined || this.#isCurrent(task) ? '' : `/${digestOf(body.receipt).slice(-12)}`
      await core.wire.call({
        to: task.peer,
        method: 'anpnode.task.update',
        profile: TASK_PROFILE,
        body,
        operation: { id: `${task.wireId}/${task.seq}${copy}`, createdAtMs: letter.createdAtMs },
      })
    }
    await core.transact((work) => core.outbox.settle(work, letter))
  }
}
