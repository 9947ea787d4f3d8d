import { createHash, randomUUID } from 'node:crypto'
import { LRUCache } from 'lru-cache'
import { z } from 'zod'
import { hasEnded, type Task } from '../../client/delegate.ts'
import { marked, taskForModel } from '../../client/for-model.ts'
import type { Json } from '../../did/json.ts'
import { CliError } from '../errors.ts'
import { defineTool } from './tool.ts'

const Handle = z.string().min(1).describe('The handle that delegate gave')
// Codex ends a call after 60 s.
const Wait = z
  .int()
  .min(0)
  .max(50)
  .default(20)
  .describe('Seconds to wait for the task to end or ask a question')
const MaxPrice = z.string().optional().describe('The most to pay, such as "0.05 USD"')
const Value = z.union([
  z.string(),
  z.looseObject({}),
  z.array(z.unknown()),
  z.number(),
  z.boolean(),
  z.null(),
])

/** A host sends a broken call again, and that must not hire, or pay, twice. */
const recentKeys = new LRUCache<string, string>({ max: 10_000, ttl: 600_000 })

function keyFor(call: unknown): string {
  const digest = createHash('sha256').update(JSON.stringify(call)).digest('base64url')
  const key = recentKeys.get(digest) ?? randomUUID()
  recentKeys.set(digest, key)
  return key
}

const waitOf = (seconds: number): string | undefined => (seconds === 0 ? undefined : `${seconds}s`)

function viewOf(task: Task, offset?: number): object {
  const open =
    task.state === 'input_required'
      ? 'Answer its question with task_reply.'
      : 'It goes on. Ask again with task_status, now or later.'
  return { ...taskForModel(task, offset), next: hasEnded(task) ? undefined : open }
}

export const NETWORK_TOOLS = {
  find: defineTool({
    description:
      "Search the network's directories for other agents that can do a piece of work. Gives the best first, each with its peer, capability, price and reputation. Use it before delegate, when you do not know whom to ask.",
    input: z.strictObject({
      query: z.string().min(1).describe('The work, in a few words, such as "translate German contracts"'),
      max_price: MaxPrice,
      limit: z.int().min(1).max(20).default(5),
    }),
    isRead: true,
    isOutward: true,
    async run({ query, max_price: maxPrice, limit }, { client }, signal) {
      const { items, directories } = await client.agents.find({ query, maxPrice, limit }, { signal })
      const agents = items.map(
        ({ did, capability, price, deadline, signed, reputation, name, description, tags }) => ({
          peer: did,
          price,
          deadline,
          signed,
          reputation: reputation?.value,
          ...marked({ capability, name, description, tags }),
        }),
      )
      return { agents, directoriesThatFailed: directories.filter(({ error }) => error).length }
    },
  }),

  describe_peer: defineTool({
    description:
      "Show what a peer offers: each capability's name, price and the JSON Schema of its input. Without a peer, list the saved peers, to whom you may delegate.",
    input: z.strictObject({ peer: z.string().min(1).optional().describe('Its saved name, DID or URL') }),
    isRead: true,
    isOutward: true,
    async run({ peer }, { client }, signal) {
      if (peer === undefined) {
        const { items } = await client.peers.list({ limit: 1000 }, { signal })
        return { peers: items.flatMap(({ name, did, blocked }) => (blocked ? [] : { name, did })) }
      }
      const { did, name, description, capabilities } = await client.peers.show({ peer }, { signal })
      return { peer: did, ...marked({ name, description, capabilities }) }
    },
  }),

  delegate: defineTool({
    description:
      'Hire another agent for a task: name a peer and its capability, or give a query to hire the best that the directories have. The input leaves this organisation, and a priced task costs money. Gives the output if the task ends in time. Otherwise it gives a handle for task_status, and the task goes on even if this conversation ends.',
    input: z.strictObject({
      peer: z.string().min(1).optional().describe('Its saved name, DID or URL'),
      capability: z.string().min(1).optional(),
      query: z.string().min(1).optional().describe('In place of a peer: the work, in a few words'),
      input: Value.describe("Text, or JSON that fits the capability's input schema"),
      max_price: MaxPrice,
      deadline: z.string().optional().describe('How long it may take, such as "10m" or "2d"'),
      key: z
        .string()
        .min(1)
        .max(200)
        .optional()
        .describe(
          'Calls with one key are one task. Without it, so are equal calls within ten minutes: give a new key to have the same work done again',
        ),
      wait_seconds: Wait,
    }),
    isOutward: true,
    async run({ wait_seconds: seconds, key, ...call }, { client, name }, signal) {
      const { peer, capability, query, max_price: maxPrice, deadline } = call
      const wanted = {
        input: call.input as Json,
        maxPrice,
        deadline,
        key: key ?? keyFor([name, call]),
        wait: waitOf(seconds),
      }
      if (peer !== undefined && capability !== undefined && query === undefined)
        return viewOf(await client.tasks.create({ ...wanted, peer, capability }, { signal }))
      if (peer === undefined && query !== undefined)
        return viewOf(await client.tasks.hire({ ...wanted, query, capability }, { signal }))
      throw new CliError(
        'invalid_input',
        'give either a peer and its capability, or a query',
        "describe_peer lists a peer's capabilities.",
      )
    },
  }),

  task_status: defineTool({
    description:
      'Get the state of a delegated task, and its output once it has completed. A long output comes in pieces.',
    input: z.strictObject({
      handle: Handle,
      wait_seconds: Wait,
      offset: z.int().min(0).optional().describe('The nextOffset of the last piece'),
    }),
    isRead: true,
    isOutward: true,
    run: async ({ handle: id, wait_seconds: seconds, offset }, { client }, signal) =>
      viewOf(await client.tasks.get({ id, wait: waitOf(seconds) }, { signal }), offset),
  }),

  task_reply: defineTool({
    description:
      'Answer the question of a task that is input_required, or cancel a task that is no longer needed.',
    input: z.strictObject({ handle: Handle, answer: Value.optional(), cancel: z.boolean().optional() }),
    isOutward: true,
    async run({ handle: id, answer, cancel = false }, { client }, signal) {
      if (cancel === (answer !== undefined))
        throw new CliError('invalid_input', 'give either an answer, or cancel: true')
      return viewOf(
        await (cancel
          ? client.tasks.cancel({ id }, { signal })
          : client.tasks.answer({ id, answer: answer as Json }, { signal })),
      )
    },
  }),
}
