import { join } from 'node:path'
import { AIMessage, type BaseMessage, HumanMessage, SystemMessage } from '@langchain/core/messages'
import { type BaseStore, InMemoryStore, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph'
import { ToolNode, toolsCondition } from '@langchain/langgraph/prebuilt'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { AnpStore, delegateTool, withContext, writeTrace } from '../../../client/langgraph.ts'
import { type Daemon, Sandbox } from '../../support/processes.ts'
import { agentOf, HERE, programOf, report, startPair } from './support.ts'

const sandbox = new Sandbox()
let node: Daemon
let worker: Daemon
beforeAll(async () => void ({ node, worker } = await startPair(sandbox)))
afterAll(() => sandbox.clear())

const countTasks = async () => (await worker.client.tasks.list()).items.length

/** The model got its context, one task was done by the other node, and the run left a trace. */
async function expectWholeRun(name: string, harness: string, before: number, seen: any) {
  expect(seen.prompt).toMatch(
    /Be brief\.[^]*clerk of \{Acme\}[^]*announcements shouted[^]*harbour opens at dawn/,
  )
  expect(seen.result).toMatchObject({
    state: 'completed',
    notice: expect.any(String),
    untrusted: { output: 'THE HARBOUR IS OPEN' },
  })
  expect(seen.output).toBe('It is announced.')
  expect(await countTasks()).toBe(before + 1)
  const { items } = await node.client.memory.list({ kinds: ['evidence'] })
  expect(items.find(({ writer }) => writer.endsWith(name))).toMatchObject({
    trust: 'imported',
    body: {
      harness,
      input: 'Announce the harbour',
      output: seen.output,
      uses: ['role/clerk', 'skill/announce'],
      steps: [{ input: expect.stringContaining('harbour') }],
    },
  })
}

test.for([
  ['langgraph', 'run_langgraph.py', 'TEST_FRAMEWORKS'],
  ['openai-agents', 'run_openai_agents.py', 'TEST_FRAMEWORKS'],
  ['crewai', 'run_crewai.py', 'TEST_CREWAI'],
] as const)('the adapter runs inside %s, in Python', async ([harness, script, venv], context) => {
  const python = programOf(context, venv)
  const before = await countTasks()
  const seen = await report(sandbox, [python, join(HERE, script), 'run'], (await agentOf(node, harness)).env)
  await expectWholeRun(harness, harness, before, seen)
  if (harness !== 'langgraph') return
  expect(seen.parameters).toEqual([['input']])
  expect(seen.stores[0]).toEqual(seen.stores[1])
})

test('the adapter runs inside LangGraph, in JavaScript', async () => {
  const { client, url, token } = await agentOf(node, 'javascript')
  const [seen, before] = [{} as any, await countTasks()]
  const scripted = (messages: BaseMessage[]) => {
    seen.prompt = messages[0]?.text
    const last = messages.at(-1) as BaseMessage
    const call = { id: 'call-1', name: 'delegate_shout', args: { input: 'the harbour is open' } }
    if (last.type !== 'tool') return new AIMessage({ content: '', tool_calls: [call] })
    seen.result = JSON.parse(last.text)
    return new AIMessage('It is announced.')
  }
  const graph = new StateGraph(MessagesAnnotation)
    .addNode('model', async ({ messages }, { store }) => {
      seen.recalled = await store?.search(['memory'], { query: 'harbour' })
      return { messages: [scripted(await withContext(client, messages))] }
    })
    .addNode('tools', new ToolNode([delegateTool(client, { peer: 'worker', capability: 'shout' })]))
    .addEdge(START, 'model')
    .addConditionalEdges('model', toolsCondition)
    .addEdge('tools', 'model')
    .compile({ store: new AnpStore({ url, token }) })
  const run = () =>
    graph.invoke({ messages: [new SystemMessage('Be brief.'), new HumanMessage('Announce the harbour')] })
  await run()
  // The same tool call again, as when a graph resumes.
  const { messages } = await run()
  await writeTrace(client, messages)
  await expectWholeRun('javascript', 'langgraph', before, { ...seen, output: messages.at(-1)?.text })
  expect(seen.recalled).toMatchObject([
    { value: { text: 'The harbour opens at dawn' }, createdAt: expect.any(Date) },
  ])
})

test("the JavaScript store answers as LangGraph's own does", async () => {
  async function exercise(store: BaseStore) {
    await store.put(['pets', 'ann'], 'cat', { name: 'Tom', age: 2 })
    await store.put(['pets', 'ann'], 'ü/ ?&', { name: 'Rex', age: 0 })
    await store.put(['pets', 'bob', 'old'], 'cat', { name: 'Mia', age: 5 })
    await store.put(['pets', 'bob', 'old'], 'gone', {})
    await store.delete(['pets', 'bob', 'old'], 'gone')
    await store.delete(['pets', 'bob'], 'never')
    const names = async (filter?: object) =>
      (await store.search(['pets'], { filter })).map(({ value }) => value.name as string).sort()
    return [
      (await store.get(['pets', 'ann'], 'ü/ ?&'))?.value,
      await store.get(['pets', 'bob', 'old'], 'gone'),
      [await names(), await names({ age: 2 }), await names({ age: { $gte: 2 } })],
      await store.listNamespaces({ prefix: ['pets'], maxDepth: 2 }),
      await store.listNamespaces({ prefix: ['pets'], suffix: ['old'] }),
    ]
  }
  const { url, token } = await agentOf(node, 'store', { spaces: ['zoo'] })
  expect(await exercise(new AnpStore({ url, token, space: 'zoo' }))).toEqual(
    await exercise(new InMemoryStore()),
  )
})
