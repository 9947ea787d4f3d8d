import { z } from 'zod'
import { digestOf } from '../../did/digest.ts'
import { isObject, type JsonObject } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { wholeSeconds } from '../../did/time.ts'
import type { Rating } from '../../protocol/rating.ts'
import { AnyObject } from '../../protocol/shape.ts'
import { isFinal } from '../../protocol/task.ts'
import { defineOperation, type Principal } from '../core/api/operation.ts'
import { attributed } from '../core/limit-text.ts'
import { readJson } from '../core/store/store.ts'
import { within } from '../core/world.ts'
import { partKey, type RequesterTask, requireVisible } from '../tasks/index.ts'
import { circumstancesOf, type Given, givenKey, type Substance, signRating, soundVouchers } from './given.ts'
import type { Parts } from './parts.ts'
import { publish, streamOf } from './publisher.ts'

const DAY_MS = 86_400_000
const LIFETIME_DAYS = 365
const DELIVERY_WAIT_MS = 3000
const SCORE = 'must be a whole number from 1 (bad) to 5 (good)'

const Rated = z.object({
  task: z.string(),
  worker: z.string(),
  score: z.number(),
  replaced: z.number().optional().describe('The score that the task had before'),
  published: z.boolean(),
  reason: z.string().optional().describe("Why it is for this node's own use only"),
  credentials: z
    .array(z.object({ type: z.string(), issuer: z.string() }))
    .describe('Those that it makes public'),
  directories: z.array(
    z.object({
      did: z.string(),
      state: z.enum(['delivered', 'waiting', 'refused']),
      error: z.object({ code: z.string(), message: z.string() }).optional(),
    }),
  ),
  rating: AnyObject.optional().describe('All that is published'),
})
type Rated = z.output<typeof Rated>

export const rateOperations = {
  'tasks.rate': defineOperation({
    route: 'POST /v1/tasks/{id}/rating',
    summary:
      "Rate a finished task, in place of any earlier rating, and publish that at this node's directories",
    scope: 'agent',
    input: z.strictObject({
      id: z.string().min(1).max(200),
      score: z.number({ error: SCORE }).int(SCORE).min(1, SCORE).max(5, SCORE),
      private: z.boolean().optional().describe("Keeps it for this node's own use"),
      credential: z.boolean().optional().describe('With false, it carries no credential'),
    }),
    output: Rated,
    async handle({ id, score, private: isPrivate, credential }, { principal }, parts: Parts) {
      const { core, directory, dealings } = parts
      const task = await requireRatable(parts, principal, id)
      const key = givenKey(task.peer, id)
      // In whole days, since the task's time of making is part of its secret id.
      const untilMs = (Math.floor(task.createdAt / DAY_MS) + LIFETIME_DAYS) * DAY_MS
      const substance = isPrivate
        ? 'it was asked to be private'
        : await substanceOf(parts, task, score, untilMs)
      const vouchers = credential === false || isPrivate ? [] : await soundVouchers(directory)
      const carries = vouchers.map(({ type, issuer }) => ({ type, issuer }))

      const { reason, replaced } = await core.transact(async (work) => {
        const earlier = await work.get<Given>(key)
        const signed =
          typeof substance === 'string'
            ? substance
            : await signRating(core, substance, vouchers, earlier?.signed).catch(explainUnfit)
        const reason = typeof signed === 'string' ? signed : undefined
        if (reason !== undefined && earlier?.signed !== undefined) {
          throw new Refusal(
            'conflict',
            `the task has a public rating, which this cannot replace: ${reason}`,
            {
              hint: 'A public rating cannot be taken back. To change it, publish another score.',
            },
          )
        }
        const given: Given = { score, untilMs, carries: [], answers: {} }
        if (earlier === undefined) work.keep(key, given, untilMs - work.now)
        if (typeof signed === 'string') work.put(key, given)
        else publish(parts, work, key, { ...given, signed, carries, under: circumstancesOf(core, vouchers) })
        dealings.notePeer(work, task.peer)
        const facts = { task: id, peer: task.peer, score, published: reason === undefined }
        work.audit('task.rated', { ...facts, by: principal.name })
        return { reason, replaced: earlier?.score }
      })
      const rated = { task: id, worker: task.peer, score, replaced, reason }
      if (reason !== undefined) return { ...rated, published: false, credentials: [], directories: [] }
      return { ...rated, published: true, credentials: carries, ...(await follow(parts, key)) }
    },
  }),
}

async function requireRatable({ core, directory }: Parts, by: Principal, id: string): Promise<RequesterTask> {
  const task = await requireVisible(directory.tasks, by, id)
  if (task.role !== 'requester')
    throw new Refusal('invalid_input', 'this node did that task, and only its requester can rate it')
  if (task.bridge !== undefined)
    throw new Refusal(
      'unsupported',
      'the task went by a bridge, to an agent with no proven DID, and cannot be rated',
    )
  if (by.scope !== 'admin' && !(core.settings.reputation.agentsRate && task.by === by.name)) {
    throw new Refusal('forbidden', "a rating speaks in the operator's name, and this token may not give it", {
      hint: 'With the setting reputation.agentsRate, an agent token may rate the tasks that it delegated.',
    })
  }
  if (!isFinal(task.state)) {
    throw new Refusal('conflict', `the task is ${task.state}, and only a finished one can be rated`, {
      hint: `Wait for it with "anp-node task wait ${id}".`,
    })
  }
  if (task.attempt === 0 && task.timeline.every(({ state }) => state === 'queued' || state === task.state))
    throw new Refusal('conflict', 'the worker never accepted the task, so there is no work to rate')
  if (core.lineage.same(task.peer, core.self.did))
    throw new Refusal('invalid_input', 'this node did that task for itself, and cannot rate itself')
  return task
}

/** What would be published, or why nothing can be. */
async function substanceOf(
  { core, directory }: Parts,
  task: RequesterTask,
  score: number,
  untilMs: number,
): Promise<Substance | string> {
  if (directory.used().length === 0) return 'this node uses no directory'
  const result = await readJson<{ receipt: JsonObject }>(core.store, partKey(task.id, 'result'))
  if (result === undefined) return 'the worker gave no receipt that holds'
  const { proof, ...receipt } = result.receipt
  if (!isObject(proof) || proof.taskReceipt === undefined)
    return "the worker's receipt cannot be cited without showing it, as is so with older nodes"
  return {
    worker: receipt.issuer as string,
    score: String(score) as Rating['score'],
    validUntil: wholeSeconds(untilMs),
    receipt: { proof, digest: digestOf(receipt) },
    documents: { worker: await directory.tasks.objects.get<JsonObject>(task, task.documents?.worker) },
  }
}

function explainUnfit(error: unknown): string {
  if (!(error instanceof Refusal) || error.retryable) throw error
  return `no directory would take it: ${error.message}`
}

/** Waits a moment for each directory's first answer. */
async function follow(
  { core, directory }: Parts,
  key: string,
): Promise<Pick<Rated, 'directories' | 'rating'>> {
  const { outbox, clock, store } = core
  const used = directory.used()
  const stops: (() => void)[] = []
  const tries = used
    .map((did) => streamOf(key, did))
    .filter((stream) => outbox.holds(stream))
    .map((stream) => new Promise((resolve) => stops.push(outbox.onAttempt(stream, resolve))))
  await within(clock, DELIVERY_WAIT_MS, Promise.all(tries))
  for (const stop of stops) stop()
  const given = await readJson<Given>(store, key)
  const directories = used.map((did): Rated['directories'][number] => {
    const answer = given?.answers[did]
    if (answer === true) return { did, state: 'delivered' }
    if (answer !== undefined) return { did, state: 'refused', error: answer }
    const trouble = outbox.trouble(streamOf(key, did))
    return {
      did,
      state: 'waiting',
      error: trouble && { code: trouble.code, message: attributed(trouble).message },
    }
  })
  return { directories, rating: given?.signed }
}
