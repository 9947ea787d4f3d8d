import type { Json, JsonObject } from '../../../did/json.ts'
import { codeOf, Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import type { Manifest } from '../../../protocol/attachment.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { meaningDigest } from '../../../protocol/origin-proof.ts'
import { TASK_PROFILE } from '../../../protocol/task.ts'
import type { Terms } from '../../../protocol/terms.ts'
import { BusyMap } from '../../core/busy-map.ts'
import { attributed } from '../../core/limit-text.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import { mayHaveArrived, type Sealed } from '../../core/wire.ts'
import type { Work } from '../../core/work.ts'
import { factsOf } from '../../trust/index.ts'
import { allOf } from '../files.ts'
import { readInput, readRequestBody } from '../payload.ts'
import { charge } from '../quota.ts'
import { partKey, type RequesterTask, readOpen, save } from '../record.ts'
import { giveGrants } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'
import { onward } from '../trace.ts'
import { hasNext, passOver } from './choice.ts'
import { abandon, askToCancel, CANCELED_UNSENT, conclude, hintFor, untilSettled } from './letters.ts'
import type { Plan } from './plans.ts'
import { takeAnswer } from './status.ts'
import { screen, vet } from './vetting.ts'

// Long enough for a quick task to come back in one trip, and short enough not to hide that it was accepted.
const WAIT_MS = '500'
// An envelope signed while its task was stored is used only if it leaves about at once.
const PRESIGNED_FOR_MS = 10_000
// A negotiation can mend these, with new terms or other credentials. If it cannot, its own refusal ends the task.
// An unlisted offer says not_found to a credential that no longer holds.
const RENEGOTIABLE = /^(terms_required|wrong_recipient|not_found|credential_\w+)$/

/**
 * Gets a task to its worker. `task.sent` is stored before a submit leaves and cleared only when that is
 * known to have had no effect, so a crash can never leave a task running that this node has written off.
 */
export class Submitter {
  readonly #tasks: Tasks
  readonly #presigned = new BusyMap<{ envelope: Sealed; atMs: number }>()

  constructor(tasks: Tasks) {
    this.#tasks = tasks
    tasks.core.outbox.addCourier('task.submit', {
      deliver: (letter) => this.#deliver(letter),
      giveUp: (work, letter, reason) => abandon(tasks, work, letter, reason),
    })
    tasks.open.onChange((task) => task.state === 'queued' || this.#presigned.delete(task.id))
  }

  /**
   * Marks a new task as sent in the write that stores it, which saves the usual case a second sync. While the
   * signer is down it does nothing, and says so.
   */
  async presign(work: Work, task: RequesterTask, plan: Plan, input: Json): Promise<boolean> {
    try {
      this.#presigned.set(task.id, {
        envelope: await this.#commitTo(work, task, plan, input),
        atMs: work.now,
      })
    } catch (error) {
      if (codeOf(error) === 'unavailable') return false
      throw error
    }
    work.onEnd((committed) => committed || this.#presigned.delete(task.id))
    return true
  }

  /** Binds the task to its terms and signs its submit, which is kept as evidence. */
  async #commitTo(work: Work, task: RequesterTask, plan: Plan, input: Json): Promise<Sealed> {
    const { core, objects, attachments, purse } = this.#tasks
    const { document } = core.self
    const { worker } = plan
    const files = allOf(task.inputs)
    const to = { peer: worker.did, messageId: task.id }
    const body = bodyOf(
      task,
      input,
      plan.digest,
      files.length === 0 ? [] : await attachments.share(work, files, to),
    )
    const envelope = await this.#sign(task, worker.did, body)
    task.peer = worker.did
    task.price = plan.terms.price
    await purse.reserve(work, task)
    task.termsDigest = plan.digest
    task.outputSchemaDigest = plan.terms.outputSchemaDigest ?? undefined
    task.documents = { requester: document.digest, worker: worker.digest }
    task.sent = true
    let bytes =
      objects.keep(work, task, plan.digest, plan.signed) +
      objects.keep(work, task, document.digest, document.json) +
      objects.keep(work, task, worker.digest, worker.json)
    if (task.outputSchemaDigest)
      bytes += objects.keep(work, task, task.outputSchemaDigest, plan.offer.outputSchema as Json)
    charge(work, task, bytes)
    task.requestDigest = meaningDigest(body)
    work.putText(partKey(task.id, 'request'), envelope.text)
    for (const proof of plan.proofs ?? [])
      work.audit('task.worker_proven', { task: task.id, peer: task.peer, ...factsOf(proof) })
    return envelope
  }

  #sign(task: RequesterTask, to: string, body: JsonObject): Promise<Sealed> {
    const operation = { id: `${task.id}/${task.round}`, createdAtMs: task.createdAt }
    return this.#tasks.core.wire.sign({
      to,
      method: 'anpnode.task.submit',
      profile: TASK_PROFILE,
      body,
      operation,
    })
  }

  /** A task that was stored for a node must not wait for ever on an agent that has turned out to be none. */
  async #explain({ address, sent }: RequesterTask, error: unknown): Promise<never> {
    const mayBePlain = !sent && address.endsWith('.json') && codeOf(error) === 'did_unresolvable'
    if (!mayBePlain || (await this.#tasks.bridging.protocolAt(address, false)) === undefined) throw error
    const message = `${address} has come up, and is no anp-node, so nothing was sent. Delegate again, or while it is down with --bridge`
    throw new Refusal('unsupported', message)
  }

  async #deliver(letter: Letter): Promise<void> {
    const { core, open } = this.#tasks
    const task = open.get(letter.stream) as RequesterTask | undefined
    if (task?.state !== 'queued') return core.transact((work) => core.outbox.settle(work, letter))
    // A failed write that cleared `sent` may yet turn out to be on disk, and the task would be written off.
    if (core.store.fault !== undefined)
      throw new Refusal('unavailable', 'no task is sent while the store of this node cannot write')
    const presigned = this.#presigned.get(task.id)
    this.#presigned.delete(task.id)
    const isFirst = presigned !== undefined || !task.sent
    const isFresh = presigned !== undefined && Math.abs(core.clock.now() - presigned.atMs) < PRESIGNED_FOR_MS
    const envelope = isFresh
      ? presigned.envelope
      : await this.#prepare(task).catch((error: unknown) => this.#explain(task, error))
    if (envelope === undefined) return
    let result: Json
    try {
      result = await core.wire.send(envelope)
    } catch (error) {
      const recorded = error instanceof WireRefusal && error.recorded
      if (!recorded && (!isFirst || mayHaveArrived(error))) throw untilSettled(error)
      return this.#refused(task.id, error as Refusal)
    }
    await takeAnswer(this.#tasks, letter, result)
  }

  /** The envelope of this attempt, or `undefined` if the task ended meanwhile. */
  async #prepare(known: RequesterTask): Promise<Sealed | undefined> {
    const { core, plans } = this.#tasks
    if (known.sent) {
      if (!(await this.#isStillFit(known))) return undefined
      return this.#sign(known, known.peer, (await readRequestBody(this.#tasks, known.id)) as JsonObject)
    }
    const input = (await readInput(this.#tasks, known)) as Json
    try {
      const plan = await plans.make(known, input)
      const grants = await giveGrants(this.#tasks, known, plan)
      return await core.transact(async (work) => {
        const task = await readOpen<RequesterTask>(work, known.id)
        if (task === undefined) return undefined
        task.grants = grants
        const envelope = await this.#commitTo(work, task, plan, input)
        work.delete(partKey(task.id, 'input'))
        save(work, task)
        return envelope
      })
    } catch (error) {
      if (!(error instanceof Refusal) || (error.retryable && !givesWay(known, error))) throw error
      await this.#refused(known.id, error)
      return undefined
    }
  }

  /**
   * An earlier copy may never have arrived, so a retry can be the first to show the input. If the worker no
   * longer meets what was required of it, a cancel goes instead, which shows nothing and still learns the outcome.
   */
  async #isStillFit(known: RequesterTask): Promise<boolean> {
    const { core, objects, peers } = this.#tasks
    if ((known.require ?? known.reach) === undefined || peers.isBlocked(known.peer)) return true
    try {
      const terms = await objects.get<Terms & JsonObject>(known, known.termsDigest)
      await vet(this.#tasks, screen(this.#tasks, known, known.peer), known.peer, terms?.credentials)
      return true
    } catch (error) {
      const isOverdue = known.deadline !== undefined && known.deadline <= core.clock.now()
      if (!(error instanceof Refusal) || (error.retryable && !isOverdue)) throw error
      await core.transact(async (work) => {
        const task = await readOpen<RequesterTask>(work, known.id)
        if (task?.state !== 'queued' || task.cancelRequested) return
        work.audit('task.cancel_asked', { task: task.id, peer: task.peer, code: error.code })
        askToCancel(
          this.#tasks,
          work,
          task,
          `it is not sent again, and a cancel goes instead: ${error.message}`,
        )
      })
      return false
    }
  }

  /** The worker certainly does not have the task. */
  async #refused(id: string, refusal: Refusal): Promise<void> {
    const { core, plans, purse } = this.#tasks
    const { code, message } = refusal
    const said = attributed(refusal)
    const round = await core.transact(async (work) => {
      const task = await readOpen<RequesterTask>(work, id)
      if (task?.state !== 'queued') return undefined
      const needsNewTerms = task.sent && RENEGOTIABLE.test(code)
      // Terms hold on to the credential that got them, and this node may have a newer one by now.
      if (!refusal.retryable || code === 'status_unknown') plans.forget(task, task.peer)
      task.sent = false
      purse.release(work, task)
      if (task.cancelRequested) return conclude(this.#tasks, work, task, 'canceled', CANCELED_UNSENT)
      if (givesWay(task, refusal) && (task.deadline ?? Number.POSITIVE_INFINITY) > work.now)
        return passOver(this.#tasks, work, task, refusal)
      if (!refusal.retryable && !needsNewTerms && code !== 'gone') {
        return conclude(this.#tasks, work, task, code === 'expired' ? 'expired' : 'rejected', {
          code:
            code === 'expired' && core.outbox.trouble(id)?.code === 'status_unknown'
              ? 'status_unknown'
              : code,
          message: said.message,
          hint: hintFor(this.#tasks, task.capability, refusal) ?? said.hint,
        })
      }
      task.round++
      save(work, task)
      return task.round
    })
    if (round === undefined) return
    if (refusal.retryable || code === 'gone') throw refusal
    // New terms are fetched at once the first time. A worker that refuses those too is asked more slowly.
    if (round > 1) throw new WireRefusal(code, message, { retryable: true })
  }
}

/** Whether another worker should have the task. None would fare better while this node's signer or disk is down. */
function givesWay(task: RequesterTask, refusal: Refusal): boolean {
  return hasNext(task) && (refusal instanceof WireRefusal || refusal.code !== 'unavailable')
}

function bodyOf(
  { id, capability, deadline, grants, inputs, trace }: RequesterTask,
  input: Json,
  termsDigest: string,
  manifests: Manifest[],
): JsonObject {
  const body: JsonObject = {
    task_id: id,
    capability,
    input,
    terms_digest: termsDigest,
    takes_attachments: true,
  }
  // A task with attachments cannot end before its answer lets them leave.
  if (manifests.length === 0) body.wait_ms = WAIT_MS
  else body.attachments = manifests
  if (inputs?.value !== undefined)
    Object.assign(body, { input: null, input_attachment: manifests.at(-1)?.attachment_id })
  if (deadline !== undefined) body.deadline = timestamp(deadline)
  if (grants !== undefined) body.grants = grants as Json
  return Object.assign(body, onward(trace))
}
