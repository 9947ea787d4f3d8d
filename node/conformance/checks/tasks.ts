// These run the offer that was set aside for them once, and only if it is free.
import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { codeOf } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { meaningDigest } from '../../../protocol/origin-proof.ts'
import { FREE } from '../../../protocol/price.ts'
import { verifyReceipt } from '../../../protocol/receipt.ts'
import { readShape } from '../../../protocol/shape.ts'
import { isFinal, TASK_PROFILE, TaskStatus } from '../../../protocol/task.ts'
import { type Checks, demand, given, NotOffered, offered, once } from '../check.ts'
import { call, type Request, refuses } from '../envelopes.ts'
import { documentOf, fresh, type Subject, stranger } from '../subject.ts'
import { termsOf } from './negotiation.ts'

const INPUT = 'conformance'
const WAIT_MS = '20000'

const about = (method: string, body: JsonObject, operation?: string): Request => ({
  method: `anpnode.task.${method}`,
  profile: TASK_PROFILE,
  body,
  ...(operation !== undefined && { operation }),
})

const statusAfter = async (subject: Subject, request: Request): Promise<TaskStatus> =>
  readShape(TaskStatus, await call(subject, request), 'its status')

async function order(subject: Subject, more: JsonObject = {}): Promise<Request> {
  const { terms, digest } = await given(termsOf(subject), 'negotiation.terms')
  offered(terms.price === FREE, `${subject.offer} costs ${terms.price}, and these checks pay for nothing`)
  const body = {
    task_id: fresh(subject),
    capability: subject.offer,
    input: INPUT,
    terms_digest: digest,
    ...more,
  }
  return about('submit', body, fresh(subject))
}

const firstTask = once(async (subject) => {
  const request = await order(subject, { wait_ms: WAIT_MS })
  const id = request.body.task_id as string
  const status = await statusAfter(subject, request).catch((error: unknown) => {
    throw codeOf(error) === 'invalid_input'
      ? new NotOffered(`${subject.offer} does not take the text "${INPUT}"`)
      : error
  })
  demand(status.task_id === id, 'it answered about another task')
  if (isFinal(status.state)) return { request, id, status }
  await call(subject, about('cancel', { task_id: id }, fresh(subject)))
  throw new NotOffered(`${subject.offer} did not end within ${Number(WAIT_MS) / 1000} s, and was canceled`)
})

const done = (subject: Subject): ReturnType<typeof firstTask> => given(firstTask(subject), 'tasks.submit')

/** A receipt may be signed again, but must say the same. */
const gist = ({ state, seq, attempt, output, receipt }: TaskStatus): string =>
  digestOf({ state, seq, attempt, output, said: receipt?.credentialSubject })

export const tasks: Checks = {
  submit: {
    title: 'A task is accepted, and ends',
    clause: 'anp-node protocol.md#anpnodetasksubmit',
    run: firstTask,
  },
  receipt: {
    title: 'Its receipt is signed, and binds request, terms, input and output',
    clause: 'anp-node protocol.md#receipts',
    async run(subject) {
      const { request, id, status } = await done(subject)
      demand(status.receipt !== undefined, 'the final status has none')
      verifyReceipt(status.receipt, await documentOf(subject), {
        id: subject.core.self.did,
        taskId: id,
        capability: subject.offer,
        state: status.state,
        price: FREE,
        requestDigest: meaningDigest(request.body),
        termsDigest: request.body.terms_digest as string,
        inputDigest: digestOf(INPUT),
        outputDigest: status.output === undefined ? undefined : digestOf(status.output),
      })
    },
  },
  idempotence: {
    title: 'The same submit again gives the same task, and runs nothing',
    clause: 'ANP Messaging P1, idempotence',
    async run(subject) {
      const { request, status } = await done(subject)
      for (const operation of [request.operation as string, fresh(subject)])
        demand(
          gist(await statusAfter(subject, { ...request, operation })) === gist(status),
          'it gave another result',
        )
    },
  },
  conflict: {
    title: 'The same operation with another meaning is refused',
    clause: 'ANP Messaging P1, idempotence',
    async run(subject) {
      const { request } = await done(subject)
      const body = { ...request.body, input: `${INPUT}, changed` }
      await refuses(call(subject, { ...request, body }), 'another input under the same operation_id', 1008)
    },
  },
  privacy: {
    title: 'A task is not shown to anyone but its requester',
    clause: 'anp-node protocol.md#tasks',
    async run(subject) {
      const { id } = await done(subject)
      const request = about('get', { task_id: id })
      await statusAfter(subject, request)
      await refuses(call(subject, { ...request, as: stranger(subject) }), "a stranger's request for the task")
    },
  },
  terms: {
    title: 'Terms that it never gave are refused',
    clause: 'anp-node protocol.md#anpnodetasksubmit',
    run: async (subject) =>
      refuses(
        call(subject, await order(subject, { terms_digest: digestOf(fresh(subject)) })),
        'made-up terms',
        'terms_required',
      ),
  },
  expiry: {
    title: 'A task whose deadline has passed is refused',
    clause: 'anp-node protocol.md#anpnodetasksubmit',
    async run(subject) {
      const deadline = timestamp(subject.core.clock.now() - 3_600_000)
      await refuses(call(subject, await order(subject, { deadline })), 'a deadline of an hour ago', 'expired')
    },
  },
  cancel: {
    title: 'A submit that comes after its cancel does not run',
    clause: 'anp-node protocol.md#anpnodetaskcancel',
    async run(subject) {
      const request = await order(subject)
      await call(subject, about('cancel', { task_id: request.body.task_id as string }, fresh(subject)))
      const { state } = await statusAfter(subject, request)
      demand(state === 'canceled', `the task is ${state}`)
    },
  },
}
