import { z } from 'zod'
import { isObject, type Json, type JsonObject, many } from '../../../did/json.ts'
import { codeOf, messageOf } from '../../../did/refusal.ts'
import { CARD_PATH, isCard, isSignedBy } from '../../../protocol/a2a/card.ts'
import { ERRORS, METHODS, type MethodName, VERSION_HEADER } from '../../../protocol/a2a/objects.ts'
import { AnyObject, readShape } from '../../../protocol/shape.ts'
import { isFinal } from '../../../protocol/task.ts'
import {
  A2aClient,
  type A2aEndpoint,
  fromCard,
  RemoteError,
  readResult,
  requestText,
} from '../../bridges/index.ts'
import { sleep } from '../../core/world.ts'
import { type Checks, demand, Failed, given, NotOffered, offered, once } from '../check.ts'
import { descriptionOf, documentOf, fetchFrom, fresh, gently, type Subject, served } from '../subject.ts'

const POLLS = 40
const POLL_MS = 500

const Text = z.string().min(1)
const Card = z.object({
  name: Text,
  description: Text,
  version: Text,
  capabilities: AnyObject,
  defaultInputModes: z.array(Text),
  defaultOutputModes: z.array(Text),
  skills: z.array(z.object({ id: Text, name: Text, description: Text, tags: z.array(Text) })),
})

const fetchedCard = once(async (subject): Promise<{ url: string; json: JsonObject }> => {
  const first = subject.address.startsWith('http') ? await served(subject) : undefined
  if (first !== undefined && isCard(first.json)) return first
  const described = await descriptionOf(subject)
  const listed = many(described.json.interfaces).find((one) => isObject(one) && one.protocol === 'A2A') as
    | JsonObject
    | undefined
  const url = new URL(typeof listed?.url === 'string' ? listed.url : CARD_PATH, described.url).href
  const json = await fetchFrom(subject, url).catch((error: unknown) => {
    throw listed === undefined ? new NotOffered('it publishes no agent card') : error
  })
  demand(isObject(json), `${url} is not a JSON object`)
  return { url, json }
})

const cardOf = (subject: Subject): ReturnType<typeof fetchedCard> => given(fetchedCard(subject), 'a2a.card')

async function endpointOf(subject: Subject): Promise<A2aEndpoint> {
  const { url, json } = await cardOf(subject)
  try {
    return fromCard(url, json).endpoint as A2aEndpoint
  } catch (error) {
    throw new NotOffered(messageOf(error))
  }
}

/** With the token of the saved peer, if there is one. */
async function post(subject: Subject, body: string, more: Record<string, string>): Promise<Json> {
  const { egress, settings } = subject.core
  const [{ url: source }, { url }] = [await cardOf(subject), await endpointOf(subject)]
  const headers = {
    ...(await subject.bridges.describer.credentials(source, 'a2a', { method: 'POST', url })),
    ...more,
  }
  const request = {
    url,
    source,
    body,
    headers,
    maxBytes: settings.limits.value,
    timeoutMs: settings.network.timeout,
  }
  return gently(subject, async () => readResult(url, await egress.request(request), settings.limits.depth))
}

const unlessLocked = (error: unknown): never => {
  if (codeOf(error) !== 'unauthorized') throw error
  throw new NotOffered(
    'it wants a token. Save one with "anp-node peer add NAME CARD --token", and check NAME',
  )
}

async function ask(
  subject: Subject,
  method: string,
  params: object,
  headers: Record<string, string> = {},
): Promise<Json> {
  const { version } = await endpointOf(subject)
  const name = version === '1.0' ? method : (METHODS[method as MethodName] ?? method)
  return post(subject, requestText('1', name, params), { [VERSION_HEADER]: version, ...headers })
}

async function answersWith(attempt: Promise<unknown>, number: number): Promise<void> {
  try {
    await attempt
  } catch (error) {
    if (!(error instanceof RemoteError)) return unlessLocked(error)
    return demand(error.number === number, `it answered with the error ${error.number}, and not ${number}`)
  }
  throw new Failed(`it answered with a result, and not the error ${number}`)
}

const firstTask = once(async (subject) => {
  const { core, offer, signal } = subject
  const { json } = await cardOf(subject)
  const extended = await ask(subject, 'GetExtendedAgentCard', {}).catch(() => ({}))
  const skills = [json, extended].flatMap((card) => (isObject(card) ? many(card.skills) : []))
  offered(
    skills.some((skill) => isObject(skill) && skill.id === offer),
    `it has no skill named ${offer}`,
  )
  const client = new A2aClient(await endpointOf(subject), (body, headers) => post(subject, body, headers))
  const message = { messageId: fresh(subject), parts: [{ text: 'conformance' }], metadata: { skill: offer } }
  let report = await client.send(message).catch((error: unknown) => {
    const isBarred = error instanceof RemoteError && [1006, 9009].includes(error.number ?? 0)
    if (isBarred) throw new NotOffered(error.message)
    return unlessLocked(error)
  })
  const { handle } = report
  if (handle === undefined) return undefined
  for (let polls = 0; polls === 0 || (polls < POLLS && !isFinal(report.state)); polls++) {
    await sleep(core.clock, POLL_MS, signal)
    report = await client.get(handle)
    demand(report.handle?.taskId === handle.taskId, 'GetTask gave another task')
  }
  if (report.state === 'completed') return { client, message, handle }
  await client.cancel(handle).catch(() => {})
  throw new NotOffered(`the task of ${offer} came to ${report.state}, and did not complete`)
})

async function done(subject: Subject): Promise<NonNullable<Awaited<ReturnType<typeof firstTask>>>> {
  return offered(await given(firstTask(subject), 'a2a.send'), 'it replied with a message, and made no task')
}

export const a2a: Checks = {
  card: {
    title: 'The agent card has the members that A2A requires',
    clause: 'A2A 1.0, 4.4.1',
    async run(subject) {
      const { json } = await fetchedCard(subject)
      readShape(Card, json, 'the card')
      demand(isCard(json), 'it names no interface')
    },
  },
  signature: {
    title: "The card's signature holds under the DID's document",
    clause: 'A2A 1.0, 8.4.3',
    async run(subject) {
      const { json } = await cardOf(subject)
      offered(json.signatures, 'it has none, which A2A allows')
      const verdict = isSignedBy(json, await documentOf(subject))
      offered(verdict !== undefined, "no signature names a key of the agent's DID")
      demand(verdict, 'it does not')
    },
  },
  auth: {
    title: 'A made-up token is refused where the card asks for one',
    clause: 'A2A 1.0, 7.4',
    async run(subject) {
      const { json } = await cardOf(subject)
      offered(many(json.securityRequirements ?? json.security).length > 0, 'the card asks for none')
      const attempt = ask(
        subject,
        'GetTask',
        { id: fresh(subject) },
        { authorization: `Bearer ${fresh(subject)}` },
      )
      demand((await attempt.then(() => undefined, codeOf)) === 'unauthorized', 'it did not answer 401 or 403')
    },
  },
  method: {
    title: 'An unknown method is refused as such',
    clause: 'A2A 1.0, 9.5',
    run: (subject) => answersWith(ask(subject, 'NoSuchMethod', {}), -32601),
  },
  unknown: {
    title: 'An unknown task is refused as such',
    clause: 'A2A 1.0, 3.1.3',
    run: (subject) => answersWith(ask(subject, 'GetTask', { id: fresh(subject) }), ERRORS.TASK_NOT_FOUND),
  },
  version: {
    title: 'A version that it lacks is refused as such',
    clause: 'A2A 1.0, 3.6.2',
    async run(subject) {
      offered((await endpointOf(subject)).version === '1.0', 'it speaks 0.3, which has no such error')
      await answersWith(
        ask(subject, 'GetTask', { id: fresh(subject) }, { [VERSION_HEADER]: '99.0' }),
        ERRORS.VERSION_NOT_SUPPORTED,
      )
    },
  },
  send: {
    title: 'A message becomes a task that can be fetched, or gets a reply',
    clause: 'A2A 1.0, 3.1.1',
    run: firstTask,
  },
  idempotence: {
    title: 'A repeated messageId is one task',
    clause: 'A2A 1.0, 3.3.1',
    async run(subject) {
      const { client, message, handle } = await done(subject)
      offered(
        (await client.send(message)).handle?.taskId === handle.taskId,
        'it made a second task, which A2A allows',
      )
    },
  },
  cancel: {
    title: 'A completed task cannot be canceled',
    clause: 'A2A 1.0, 3.1.5',
    async run(subject) {
      const { client, handle } = await done(subject)
      await answersWith(client.cancel(handle), ERRORS.TASK_NOT_CANCELABLE)
    },
  },
}
