// The public samples: their counts, their round trips, and the other side's own check of what we write.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { InMemoryStore } from '@langchain/langgraph'
import { Client as LangGraph } from '@langchain/langgraph-sdk'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { Ajv2020 } from 'ajv/dist/2020.js'
import { expect, onTestFinished, type TestContext, test, vi } from 'vitest'
import { parse } from 'yaml'
import { ROOT } from '../../support/processes.ts'
import { programOf, start } from '../harnesses/support.ts'
import { filesUnder, useNode } from './support.ts'

const n = useNode()
const read = (path: string) => parse(readFileSync(path, 'utf8'))

function expectValid(context: TestContext, schemaFile: string, value: unknown, pointer = '') {
  const { $schema: _, ...schema } = JSON.parse(readFileSync(n.sample(context, schemaFile), 'utf8'))
  const ajv = new Ajv2020({ strict: false, logger: false }).addSchema(schema, 'it')
  expect(ajv.validate(`it${pointer}`, value) ? [] : ajv.errors?.slice(0, 5)).toEqual([])
}

/** The other side's own check of an export. */
const CHECKS: Record<string, (context: TestContext, out: string) => unknown> = {
  'letta-af'(context, out) {
    const file = JSON.parse(readFileSync(out, 'utf8'))
    expectValid(context, 'letta-af/agent-file-v2.schema.json', file)
    const all = [
      ...['agents', 'groups', 'blocks', 'files', 'sources', 'tools', 'mcp_servers'].flatMap(
        (name) => file[name],
      ),
      ...file.agents.flatMap(({ messages }: any) => messages),
    ]
    const ids = all.map(({ id }) => id)
    expect(ids.filter((id) => !/^[a-z_]+-\d+$/.test(id))).toEqual([])
    expect(new Set(ids).size).toBe(ids.length)
    for (const {
      block_ids,
      tool_ids = [],
      source_ids = [],
      in_context_message_ids,
      messages,
    } of file.agents) {
      expect(ids).toEqual(
        expect.arrayContaining([...block_ids, ...tool_ids, ...source_ids, ...in_context_message_ids]),
      )
      expect(messages[0]).toMatchObject({ role: 'system', id: in_context_message_ids[0] })
    }
    expect(JSON.stringify(file)).not.toContain('x-letta/')
  },
  async 'mcp-memory'(_context, out) {
    const client = new Client({ name: 'test', version: '1' })
    onTestFinished(() => client.close())
    const args = [join(ROOT, 'node_modules/.bin/mcp-server-memory')]
    await client.connect(
      new StdioClientTransport({
        command: process.execPath,
        args,
        env: { MEMORY_FILE_PATH: out },
        stderr: 'ignore',
      }),
    )
    const { entities, relations } = (await client.callTool({ name: 'read_graph', arguments: {} }))
      .structuredContent as any
    expect(entities.length + relations.length).toBe(readFileSync(out, 'utf8').split('\n').length)
  },
  async 'agent-skills'(context, out) {
    for (const file of filesUnder(out).filter((path) => path.endsWith('SKILL.md')))
      expect(
        await start(n.sandbox, [
          programOf(context, 'TEST_FRAMEWORKS', 'agentskills'),
          'validate',
          join(file, '..'),
        ]).ended,
      ).toMatchObject({ status: 0 })
  },
  async 'agent-spec'(context, out) {
    const { agentspec_version: _, ...document } = read(out)
    // The official example of a datastore fails the schema, and needs its secrets to load.
    if (document.connection_config) return
    expectValid(context, 'agent-spec/agentspec-26.1.2.schema.json', document)
    const load =
      'import loopback, sys; from pyagentspec.serialization import AgentSpecDeserializer as D; print(D().from_json(open(sys.argv[1]).read()).name)'
    const env = { PYTHONPATH: join(ROOT, 'test/system/harnesses') }
    const { stdout, stderr } = await start(
      n.sandbox,
      [programOf(context, 'TEST_FRAMEWORKS'), '-c', load, out],
      env,
    ).ended
    expect(stdout.trim(), stderr).toBe(document.name)
  },
  'agent-format': (context, out) => expectValid(context, 'agent-format/agentformat-schema.json', read(out)),
  memorywire(context, out) {
    for (const record of read(out)) expectValid(context, `memorywire/${record.type}.schema.json`, record)
  },
  async 'agent-protocol'(context, out) {
    const { items, threads } = read(out)
    for (const thread of threads)
      expectValid(context, 'agent-protocol/openapi.json', thread, '#/components/schemas/Thread')
    for (const item of items) {
      expectValid(context, 'agent-protocol/openapi.json', item, '#/components/schemas/Item')
      await new InMemoryStore().put(item.namespace, item.key, item.value)
    }
  },
}

const af = (agents: number, blocks: number, messages: number, tools: number, more = {}) => ({
  agents,
  blocks,
  messages,
  tools,
  ...more,
})

const SAMPLES: [string, string, object][] = [
  ['letta-af/v2-loop.af', 'letta-af', af(1, 9, 3, 9)],
  ['letta-af/v2-evie.af', 'letta-af', af(2, 13, 3, 17, { groups: 1 })],
  ['letta-af/v2-memgpt-double-encoded.af', 'letta-af', af(1, 2, 1, 3)],
  ['letta-af/v2-workflow-no-blocks.af', 'letta-af', af(1, 0, 1, 4)],
  ['letta-af/v2-files-and-sources.af', 'letta-af', af(1, 2, 7, 7, { files: 2, sources: 1 })],
  ['letta-af/v1-customer-service.af', 'letta-af', af(1, 2, 13, 10)],
  ['letta-af/v1-deep-research.af', 'letta-af', af(1, 3, 4, 5, { secrets: 2 })],
  ['letta-af/v1-early-conversation.af', 'letta-af', af(1, 2, 83, 6)],
  ['omp/memory-object.json', 'omp', { memories: 1 }],
  ['omp/manifest.json', 'omp', { manifests: 1 }],
  ['omp/minimal.md', 'omp-folder', { memories: 1 }],
  ['omp/folder', 'markdown', { files: 6 }],
  ['mcp-memory/mindstrike.jsonl', 'mcp-memory', { entities: 18, observations: 135, relations: 23 }],
  ['mcp-memory/fork-underscore-type.jsonl', 'mcp-memory', { entities: 58, observations: 316 }],
  ['markdown/claude-auto-memory', 'markdown', { files: 6 }],
  ['markdown/profile', 'markdown', { files: 2 }],
  ['markdown/AGENTS.md', 'markdown', { files: 1 }],
  ['markdown/CLAUDE.md', 'markdown', { files: 1 }],
  ['markdown/letta-block-project.mdx', 'markdown', { files: 1 }],
  ['agent-skills/internal-comms', 'agent-skills', { skills: 1, files: 5 }],
  ['agent-skills/releasing-agentfiles', 'agent-skills', { skills: 1, files: 1 }],
  ['mem0/platform-page.json', 'mem0', { memories: 3 }],
  ['mem0/node-search.json', 'mem0', { memories: 1 }],
  ['agent-spec/howto_mcp_agent.json', 'agent-spec', { agents: 1, tools: 0, toolboxes: 1 }],
  ['agent-spec/howto_swarm.json', 'agent-spec', { agents: 3, tools: 3 }],
  ['agent-spec/howto_oracle_datastore.json', 'agent-spec', { agents: 0, tools: 0, secrets: 3 }],
  ['agent-spec/simple_agent_with_rag_tool.yaml', 'agent-spec', { agents: 1, tools: 1 }],
  ['agent-format/archon-zero.agf.yaml', 'agent-format', { agents: 1, mcp_servers: 1 }],
  ['memorywire/remember-01_semantic_fact.json', 'memorywire', { memories: 1 }],
  ['memorywire/remember-03_procedural_fsm_with_approval.json', 'memorywire', { memories: 1 }],
  ['memorywire/recall-01_simple_topk.json', 'memorywire', { memories: 2 }],
]

/** Less what says when and where they were committed. */
const meaningIn = async (space: string) =>
  (await n.records(space)).map(
    ({
      space: _space,
      seq: _seq,
      writer: _writer,
      createdAt: _createdAt,
      updatedAt: _updatedAt,
      ...record
    }) => record,
  )

test.for(SAMPLES)(
  '%s comes in whole, once, and goes out and in again unchanged',
  async ([name, format, counts], context) => {
    const [path, space] = [n.sample(context, name), n.space()]
    const first = await n.bring(path, space)
    expect(first).toMatchObject({ format, counts, refused: 0 })
    expect(
      first.review.filter(({ key }: any) => !/^(role|skill)\//.test(key)),
      JSON.stringify(first.loss.filter((one: any) => /waits/.test(one.reason))),
    ).toEqual([])
    expect(
      first.loss
        .filter(({ reason }: any) => reason.includes('waits in review'))
        .reduce((sum: number, { count }: any) => sum + count, 0),
    ).toBe(first.review.length)
    expect(first.loss.filter(({ reason }: any) => /(holds|is) a secret/.test(reason))).toEqual([])
    for (const { key, kind, body, trust } of await n.records(space)) {
      expect(trust).toBe('imported')
      const query = JSON.stringify(body).replace(/\\./g, ' ').slice(0, 200)
      if (kind === 'memory' && /[a-z]{4}/.test(query))
        expect(
          (await n.node.client.memory.search({ space, query, limit: 100 })).items.map((one) => one.key),
        ).toContain(key)
    }
    expect(await n.bring(path, space)).toMatchObject({ imported: 0, unchanged: first.imported })

    await n.approveAll(space)
    for (const via of [format, 'pack']) {
      const [{ out }, other] = [await n.send(space, via), n.space()]
      await CHECKS[via]?.(context, out)
      await n.bring(out, other)
      await n.approveAll(other)
      expect(await meaningIn(other), via).toEqual(await meaningIn(space))
      expect(await n.bring(out, space), via).toMatchObject({ imported: 0 })
    }
  },
)

test.for([
  'letta-af',
  'omp',
  'omp-folder',
  'markdown',
  'agent-skills',
  'agent-protocol',
  'mcp-memory',
  'mem0',
  'memorywire',
  'agent-spec',
  'agent-format',
  'pack',
])(
  "a node's own records go out as %s, pass its check, and come back as no duplicate",
  async (format, context) => {
    const [{ client }, space] = [n.node, n.space()]
    await client.memory.add({
      space,
      body: 'Ann drinks tea',
      tags: ['drink'],
      scope: { user: 'did:key:z6Mk' },
      confidence: 0.5,
    })
    await client.state.put({ space, key: 'profile/city', body: 'Oslo' })
    for (const kind of ['role', 'skill'] as const)
      await client.skills.propose({ space, kind, name: 'clerk', instructions: 'Be a clerk.' })
    await n.approveAll(space)
    const { out, exported, loss } = await n.send(space, format)
    await CHECKS[format]?.(context, out)
    expect(exported + loss.filter(({ status }: any) => status === 'refused').length).toBe(4)
    const again = await n.bring(out, space)
    expect(again.unchanged).toBe(exported)
    expect((await n.records(space)).filter(({ kind }) => !kind.startsWith('x-'))).toHaveLength(4)
  },
)

test("a live server is read and written page by page, and LangGraph's client finds it all, with its times", async (context) => {
  const [other, space] = [await n.sandbox.start('other'), n.space()]
  const { token } = await other.client.tokens.create({ name: 'graph', scope: 'agent' })
  const { store, threads } = new LangGraph({ apiUrl: other.apiUrl, apiKey: token })
  await Promise.all(Array.from({ length: 130 }, (_, at) => store.putItem(['users', 'ann'], `k${at}`, { at })))
  const { thread_id: id } = await threads.create({ metadata: { user: 'ann' } })
  await threads.updateState(id, {
    values: {
      messages: [
        {
          type: 'ai',
          content: [
            { type: 'thinking', thinking: 'hidden' },
            { type: 'text', text: 'Hello' },
          ],
        },
      ],
    },
  })
  await expect(n.bring(other.apiUrl, space)).rejects.toMatchObject({
    hint: expect.stringContaining('ANP_STORE_KEY'),
  })
  vi.stubEnv('ANP_STORE_KEY', token)
  onTestFinished(() => void vi.unstubAllEnvs())
  expect(await n.bring(other.apiUrl, space)).toMatchObject({
    counts: { items: 130, threads: 1 },
    imported: 131,
  })
  const here = new LangGraph({
    apiUrl: n.node.apiUrl,
    apiKey: n.node.token,
    defaultHeaders: { 'x-anp-space': space },
  })
  const original = await store.getItem(['users', 'ann'], 'k7')
  expect(await here.store.getItem(['users', 'ann'], 'k7')).toEqual({
    ...original,
    value: { at: 7, untrusted: true },
  })

  const [{ out }, copy] = [await n.send(space, 'langgraph'), n.space()]
  await CHECKS['agent-protocol']?.(context, out)
  await n.bring(out, copy)
  expect(await meaningIn(copy)).toEqual(await meaningIn(space))
  await store.deleteItem(['users', 'ann'], 'k7')
  await threads.delete(id)
  await n.send(space, 'langgraph', { out: other.apiUrl })
  expect((await store.getItem(['users', 'ann'], 'k7'))?.value).toEqual({ at: 7 })
  expect((await threads.get(id)).values).toEqual({
    messages: [{ type: 'ai', content: [{ type: 'text', text: 'Hello' }] }],
  })
})
