// How much is kept of a framework's thread and of its run.
import { AIMessage, HumanMessage, ToolMessage } from '@langchain/core/messages'
import { Client } from '@langchain/langgraph-sdk'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { writeTrace } from '../../../client/langgraph.ts'
import { type Daemon, Sandbox } from '../../support/processes.ts'

const sandbox = new Sandbox()
let node: Daemon
beforeAll(async () => void (node = await sandbox.start('node')))
afterAll(() => sandbox.clear())

const upTo = (length: number) => Array.from({ length }, (_, at) => at)

test('the copy of a thread has its last 100 checkpoints', async () => {
  const { threads } = new Client({ apiUrl: node.apiUrl, apiKey: node.token })
  const { thread_id: id } = await threads.create()
  const copied = async () => {
    const history = await threads.getHistory((await threads.copy(id)).thread_id, { limit: 200 })
    return history.map(({ values }: any) => values.step).reverse()
  }
  for (const step of upTo(99)) await threads.updateState(id, { values: { step } })
  // Its creation is the first.
  expect(await copied()).toEqual([undefined, ...upTo(99)])
  await threads.updateState(id, { values: { step: 99 } })
  expect(await copied()).toEqual(upTo(100))
})

test('a trace has the last 50 steps of a run, and 2,000 characters of each text', async () => {
  const traced = async (id: string, steps: number, length: number) => {
    const text = id.padEnd(length, '.')
    const results = upTo(steps).map(
      (at) => new ToolMessage({ tool_call_id: `${at}`, name: `${at}`, content: text }),
    )
    await writeTrace(node.client, [new HumanMessage(text), ...results, new AIMessage(text)])
    const { items } = await node.client.memory.list({ kinds: ['evidence'] })
    return items.map(({ body }: any) => body).find(({ input }) => input.startsWith(id))
  }
  const kept = (id: string, first: number) => {
    const text = id.padEnd(2000, '.')
    return {
      input: text,
      output: text,
      steps: upTo(50).map((at) => ({ name: `${first + at}`, output: text })),
    }
  }
  expect(await traced('whole', 50, 2000)).toMatchObject(kept('whole', 0))
  expect(await traced('cut', 51, 2001)).toMatchObject(kept('cut', 1))
})
