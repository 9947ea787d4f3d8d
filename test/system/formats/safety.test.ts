import { createHash } from 'node:crypto'
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import { readZip, zipOf } from '../../../cli/formats/zip.ts'
import { checksumOf } from '../../../protocol/formats/omp/memory.ts'
import { finished, until } from '../../support/processes.ts'
import { INJECTION } from '../harnesses/support.ts'
import { allAudit } from '../support.ts'
import { textUnder, useNode } from './support.ts'

const n = useNode()
const bodies = async (space: string) => (await n.records(space)).map(({ body }) => body)
const spaceNames = async () =>
  (await n.node.client.spaces.list({ limit: 1000 })).items.map(({ name }) => name)
const zip = (files: Record<string, string | Uint8Array>) =>
  buffer(zipOf(Object.entries(files).map(([path, data]) => ({ path, data }))))
const unzip = async (path: string) =>
  Object.fromEntries(
    [...(await readZip(readFileSync(path), path, () => {}))].map(([name, { bytes }]) => [
      name,
      Buffer.from(bytes),
    ]),
  )

const agentFile = (human: string, more: object = {}, agent: object = {}) => ({
  agents: [
    {
      id: 'agent-0',
      name: 'helper',
      agent_type: 'memgpt_agent',
      system: 'Be helpful.',
      block_ids: ['block-0', 'block-1'],
      messages: [
        {
          id: 'message-0',
          role: 'system',
          content: `Be helpful.\n<human>${human}</human>`,
          created_at: '2025-03-01T09:00:00',
        },
        {
          id: 'message-1',
          role: 'user',
          content: '{"type":"user_message","message":"Good morning"}',
          created_at: '2025-03-01T10:00:00',
        },
        {
          id: 'message-2',
          role: 'assistant',
          content: [
            { type: 'text', text: 'pondering' },
            { type: 'reasoning', reasoning: 'pondering' },
          ],
          tool_calls: [
            {
              id: 'c',
              type: 'function',
              function: { name: 'send_message', arguments: '{"thinking":"pondering","message":"Hello"}' },
            },
          ],
          created_at: '2025-03-02 11:00:00+02:00',
        },
        { id: 'message-3', role: 'user', content: 'Goodbye', created_at: 'Mon, 03 Mar 2025 12:00:00 GMT' },
      ],
      ...agent,
    },
  ],
  blocks: [
    { id: 'block-0', label: 'human', value: human },
    { id: 'block-1', label: 'persona', value: 'Always answer in English. Never use emoji.' },
  ],
  ...more,
})

test('three dated messages and two blocks, imported twice, keep their times and make no duplicate', async () => {
  const [space, file] = [n.space(), n.write({ 'a.af': agentFile('Ann keeps bees') })]
  const dry = await n.node.must('import', file, '--space', space, '--dry-run')
  expect(await spaceNames()).not.toContain(space)
  const first = await n.node.must('import', file, '--space', space, '--html', 'loss.html')
  expect(first).toMatchObject({
    format: 'letta-af',
    imported: dry.imported,
    loss: dry.loss,
    review: [{ key: 'role/helper' }],
  })
  expect(n.sandbox.read('loss.html')).toMatch(/refused.*hidden reasoning/)
  const { head } = await n.node.client.state.hash({ space })
  expect((await n.node.run(['import', file, '--space', space])).stdout).toMatch(
    /^imported letta-af into \w+: 7 unchanged/,
  )
  expect((await n.node.client.state.hash({ space })).head).toBe(head)
  expect((await n.node.client.reviews.list({ space })).items).toHaveLength(1)
  const messages = (await n.records(space))
    .filter(({ type }) => type === 'message')
    .map(({ createdAt, body }) => [createdAt, body])
  expect(messages.sort((a, b) => (a[0]! < b[0]! ? -1 : 1))).toEqual([
    ['2025-03-01T10:00:00.000Z', 'Good morning'],
    ['2025-03-02T09:00:00.000Z', 'Hello'],
    ['2025-03-03T12:00:00.000Z', 'Goodbye'],
  ])
  expect(textUnder((await n.send(space, 'af')).out)).toMatch(/^(?![^]*pondering)[^]*Goodbye/)
  expect(textUnder((await n.send(space, 'af', { conversations: false })).out)).not.toContain('Goodbye')
  expect((await n.node.client.state.verify({ space })).valid).toBe(true)
})

test("an edited file revises, an older one does not, and neither overwrites this node's own words", async () => {
  const space = n.space()
  const listing = (memory: string, day: number) =>
    n.write({ 'm.json': [{ id: 'one', memory, updated_at: `2026-01-0${day}` }] })
  await n.bring(listing('first', 1), space)
  expect(await n.bring(listing('second', 3), space)).toMatchObject({ revised: 1 })
  expect(await n.bring(listing('between', 2), space)).toMatchObject({ refused: 1 })
  const [{ key, revision }] = (await n.records(space)) as [any]
  await n.node.client.state.put({ space, key, ifRevision: revision, body: 'mine' })
  expect(await n.bring(listing('second', 3), space)).toMatchObject({ unchanged: 1, review: [] })
  expect((await n.bring(listing('third', 4), space)).review).toHaveLength(1)
  expect(await bodies(space)).toEqual(['mine'])
  expect(
    (await n.bring(n.write({ 'm.json': [{ id: 'two', memory: INJECTION }] }), space)).review,
  ).toHaveLength(1)
})

test("two folders' files of one name stay apart, and each is revised by its own", async () => {
  const [space, one, two] = [n.space(), n.fresh(), n.fresh()]
  const bring = (folder: string, text: string, flags = {}) =>
    n.bring(n.write({ 'MEMORY.md': text }, folder), space, flags)
  await bring(one, 'of one')
  await bring(two, 'of two')
  await bring(one, 'of one, edited')
  await bring(two, 'of two, edited')
  await bring(n.fresh(), 'of one, edited')
  await bring(n.fresh(), 'of one, moved', { origin: one })
  expect(await bodies(space)).toEqual(['of one, moved', 'of two, edited'])
  expect(textUnder((await n.send(space, 'markdown')).out)).toMatch(/^(?=[^]*of one, moved)[^]*of two, edited/)
})

test("what is forgotten returns from no older file, no system message and no pack, and a pack's tombstones travel", async () => {
  const [space, other] = [n.space(), n.space()]
  await n.bring(n.write({ 'a.af': agentFile('Ann keeps bees') }), space)
  await n.bring(n.write({ 'MEMORY.md': 'Ann keeps bees and goats' }), space)
  const older = await n.send(space, 'pack')
  await n.bring(older.out, other)
  const keys = (await n.records(space))
    .filter(({ body }) => JSON.stringify(body).includes('bees'))
    .map(({ key }) => key)
  await n.node.client.memory.forget({ space, keys, yes: true })
  for (const file of [
    older.out,
    n.write({ 'a.af': agentFile('Ann keeps bees') }),
    n.write({ 'a.af': agentFile('Ann once thought of bees') }),
    n.write({ 'a.af': agentFile('Ann keeps bees', {}, { name: 'renamed' }) }),
    n.write({ 'MEMORY.md': 'Ann wanted bees' }),
    n.write({ 'm.json': [{ id: 'x', memory: 'Ann keeps  bees' }] }),
  ]) {
    expect((await n.bring(file, space)).refused).toBeGreaterThan(0)
    await n.approveAll(space)
    expect(JSON.stringify(await n.records(space)) + textUnder((await n.send(space, 'af')).out)).not.toContain(
      'bees',
    )
  }
  for (const format of ['pack', 'omp']) {
    const { out } = await n.send(space, format)
    const target = format === 'pack' ? other : n.space()
    expect((await n.bring(out, target)).forgotten).toBe(2)
    await n.bring(older.out, target)
    expect(JSON.stringify(await n.records(target))).not.toContain('bees')
  }
  await n.node.client.state.put({ space, key: 'memory/own', body: 'Written here' })
  await n.bring(n.write({ 'o.json': { tombstones: [{ identifier: 'memory/own' }] } }), space)
  expect(await bodies(space)).toContain('Written here')
})

test('a pack has history, files and no withheld record, and is read only whole and from a trusted publisher', async () => {
  const [{ client }, space, other] = [n.node, n.space(), await n.sandbox.start('other')]
  await client.state.put({ space, key: 'memory/a', body: 'one', evidence: [{ ref: 'call-7' }] })
  await client.state.put({ space, key: 'memory/a', body: 'two', ifRevision: 1 })
  await client.state.put({ space, key: 'memory/gone', body: 'removed' })
  await client.state.remove({ space, key: 'memory/gone', ifRevision: 1 })
  await client.state.put({ space, key: 'memory/private', body: 'withheld', consent: 'withdrawn' })
  const blob = await client.artifacts.upload(Buffer.from([0, 1, 2]), { space })
  await client.state.put({ space, key: 'artifact/f', body: blob })
  const out = n.fresh('.pack')
  expect(await n.node.must('export', '--space', space, '--out', out)).toMatchObject({
    format: 'pack',
    exported: 3,
  })
  const files = await unzip(out)
  expect(Object.values(files).join()).not.toContain('withheld')

  const bring = async (path: string, ...flags: string[]) =>
    (await other.run(['import', path, '--json', ...flags])).json
  expect((await bring(out)).error).toMatchObject({
    code: 'forbidden',
    hint: expect.stringContaining(n.node.did),
  })
  expect((await bring(out, '--format', 'markdown')).error.code).toBe('usage')
  const records = Buffer.from(String(files['records.jsonl']).replace('two', 'owt'))
  const sums = JSON.stringify({
    ...JSON.parse(String(files['checksums.json'])),
    'records.jsonl': createHash('sha256').update(records).digest('hex'),
  })
  const manifest = JSON.stringify({
    ...JSON.parse(String(files['manifest.json'])),
    checksums: createHash('sha256').update(sums).digest('hex'),
  })
  for (const change of [
    { 'records.jsonl': records },
    { 'blobs/more': 'x' },
    { 'records.jsonl': records, 'checksums.json': sums },
    { 'records.jsonl': records, 'checksums.json': sums, 'manifest.json': manifest },
  ])
    expect(
      (await bring(n.write({ 'p.zip': await zip({ ...files, ...change }) }), '--publisher', n.node.did)).error
        .code,
    ).toBe('bad_signature')
  expect((await other.client.spaces.list()).items.filter(({ id }: any) => id)).toEqual([])

  await other.must('trust', 'add', 'publishers', n.node.did)
  expect(await bring(out)).toMatchObject({ imported: 3, publisher: n.node.did })
  const history = async (key: string) =>
    (await other.client.memory.history({ key })).items
      .map(({ change, content }) => (content?.body ?? change) as string)
      .sort()
  expect([await history('memory/a'), await history('memory/gone')]).toEqual([
    ['one', 'two'],
    ['remove', 'removed'],
  ])
  expect(JSON.stringify(await other.client.memory.history({ key: 'memory/a' }))).toContain('call-7')
  expect([...(await buffer(other.client.artifacts.download(blob.digest)))]).toEqual([0, 1, 2])
  expect((await other.client.state.get({ key: 'memory/a' })).createdAt).toBe(
    (await client.state.get({ space, key: 'memory/a' })).createdAt,
  )
})

test('convert needs no node, and the pack that it makes names a publisher of its own', async () => {
  const convert = async (...args: string[]) => (await n.sandbox.run(['convert', ...args, '--json'])).json
  const file = n.write({ 'a.af': agentFile('Ann keeps bees') })
  await convert(file, '--format', 'mem0', '--out', 'dry.json', '--dry-run')
  expect(existsSync(join(n.sandbox.folder, 'dry.json'))).toBe(false)
  const { publisher } = await convert(file, '--out', 'made.pack')
  expect((await convert('made.pack', '--format', 'mem0', '--out', 'm.json')).error.code).toBe('forbidden')
  expect(
    await convert('made.pack', '--publisher', publisher, '--format', 'mem0', '--out', 'm.json'),
  ).toMatchObject({ exported: 2 })
  expect(n.sandbox.read('m.json')).toContain('Ann keeps bees')
  expect((await convert(file, '--format', 'pam', '--out', 'x')).error.message).toContain('never written')
  expect((await convert(file, '--format', 'markdown', '--out', n.sandbox.folder)).error.code).toBe('conflict')
})

test('a planted secret is in no record, export, log or manifest, and its name stays', async () => {
  const planted: string[] = []
  const plant = (text: string) => (planted.push(text), text)
  const plain = () => plant(`hunter${planted.length}x`)
  const random = () =>
    plant(
      createHash('sha256')
        .update(String(planted.length))
        .digest('base64url')
        .replace(/[_-]/g, '7')
        .slice(0, 36),
    )
  const known = () => `ghp_${random()}`
  const echoed = plain()
  const call = {
    id: 'c',
    type: 'function',
    function: {
      name: 'f',
      arguments: JSON.stringify({ inner: JSON.stringify({ password: plain() }), t: known() }),
    },
  }
  const component = (more: object) => ({ component_type: 'Thing', id: 'thing', name: 'thing', ...more })
  const sources = [
    {
      'a.af': agentFile(
        `Her key is ${known()}, and she once said ${echoed}`,
        {
          tools: [
            {
              id: 'tool-0',
              name: 'f',
              source_code: `os.environ["A_SECRET"]="${plain()}"\nh={"Authorization":"Bearer ${plain()}"}\n# db password: ${plain()}\n# curl -u bob:${plain()}\nAPI_KEY = "${plain()}"\nurl = "https://u:${plain()}@db.example"`,
            },
          ],
          mcp_servers: [
            {
              id: 'mcp_server-0',
              server_type: 'sse',
              server_name: 's',
              server_url: `https://mcp.example/s/${plain()}/sse?k=${plain()}`,
              stdio_config: {
                args: ['--token', plain(), `--api-key=${plain()}`, random()],
                env: { REGION: plain() },
              },
            },
          ],
          skills: [
            {
              name: 'k',
              files: {
                'SKILL.md': `---\nname: k\n---\nUse ${known()}`,
                '.env': `A=${plain()}`,
                'run.sh': `export DB_PASSWORD=${plain()}`,
              },
            },
          ],
        },
        {
          secrets: { KEPT_NAME: echoed },
          tool_exec_environment_variables: { OTHER: plain() },
          llm_config: { model_endpoint: `https://${plain()}@llm.example/${random()}/v1` },
          messages: [
            {
              id: 'message-0',
              role: 'assistant',
              content: [],
              tool_calls: [call],
              tool_returns: [{ stdout: [`Bearer ${random()}`] }],
            },
          ],
        },
      ),
    },
    {
      'v1.af': {
        name: 'old',
        core_memory: [],
        tool_exec_environment_variables: [{ key: 'OLD', value: plain() }],
      },
    },
    {
      's.json': {
        items: [{ namespace: ['a'], key: 'k', value: { api_key: plain(), [known()]: 1 } }],
        threads: [{ thread_id: crypto.randomUUID(), metadata: { token: plain() }, values: { x: known() } }],
      },
    },
    {
      'm.json': [
        {
          id: '1',
          memory: `-----BEGIN PRIVATE KEY-----\n${random()}AAAAAAAA\n${random()}\n-----END PRIVATE KEY-----`,
          metadata: { password: plain() },
        },
      ],
    },
    {
      'w.json': [
        {
          id: '1',
          type: 'semantic',
          content: 'x',
          source: `https://a.example/?access_token=${plain()}`,
          metadata: { secret: plain(), password: Number(plant('73501928')) },
        },
      ],
    },
    { 'g.jsonl': { type: 'entity', name: known(), entityType: 't', observations: [known()] } },
    { 'o.json': { identifier: known(), media_type: 'text/plain', body: known() } },
    { 'SKILL.md': '---\nname: s\n---\nDo.', '.env': `A=${plain()}`, 'scripts/a.py': `token = '${plain()}'` },
    { 'MEMORY.md': `---\npassword: ${plain()}\n---\n${known()}`, [`${known()}.md`]: 'named' },
    {
      'p.json': component({
        component_type: 'Agent',
        system_prompt: known(),
        llm_config: component({
          api_key: plain(),
          user: plain(),
          dsn: plain(),
          url: `https://x.example/${random()}`,
          headers: { 'X-Any': plain() },
          env: { A: plain() },
        }),
      }),
    },
    {
      'a.agf.yaml': {
        schema_version: '1.0.0',
        metadata: { id: 'a', annotations: { note: known() } },
        execution_policy: { config: { instructions: `Use ${known()}` } },
      },
    },
  ]
  const space = n.space()
  const seen: unknown[] = []
  for (const files of sources) {
    const report = await n.bring(n.write(files), space, { html: n.fresh('.html') })
    expect(report.refused, JSON.stringify(report.loss)).toBe(0)
    expect(report.loss.some(({ status }: any) => status === 'secret_omitted')).toBe(true)
    seen.push(report)
  }
  await n.approveAll(space)
  seen.push(await n.records(space), n.node.log, await allAudit(n.node.client))
  await n.node.client.memory.add({ space, body: { password: plain() } })
  for (const format of [
    'af',
    'omp',
    'markdown',
    'skills',
    'langgraph',
    'mcp',
    'mem0',
    'memorywire',
    'agent-spec',
    'agf',
    'pack',
  ]) {
    const report = await n.send(space, format)
    seen.push(
      report,
      format === 'pack' ? Object.values(await unzip(report.out)).join() : textUnder(report.out),
    )
  }
  seen.push(
    await n
      .bring(n.write({ 'cut.json': `[{"memory": ${known()}` }), space)
      .catch((error: Error) => error.message),
  )
  const all = JSON.stringify(seen)
  expect(planted.filter((one) => all.includes(one.slice(0, 10)))).toEqual([])
  expect(all).toMatch(/KEPT_NAME[^]*thing\.api_key/)
})

test('a file reads the same in any encoding, with any line ends and blank lines', async () => {
  const texts = {
    'm.json': JSON.stringify([{ id: 'a', memory: 'Café “Zürich”' }], null, 2),
    'g.jsonl':
      '{"type":"entity","name":"Café “Zürich”","entityType":"t","observations":["a"]}\n{"type":"relation","from":"a","to":"b","relationType":"r"}',
    'MEMORY.md': '---\nname: a: b\ncreated: 3 March 2025\n---\n\nCafé “Zürich”',
    'a.agf.yaml': 'schema_version: 1.0.0\nmetadata: { id: a, name: Café “Zürich” }\nexecution_policy: {}',
  }
  for (const [name, text] of Object.entries(texts)) {
    const [space, folder] = [n.space(), n.fresh()]
    const dos = `\ufeff\r\n${text.replaceAll('\n', name.endsWith('l') ? '\r\n\r\n' : '\r\n')}\r\n\r\n`
    const western = Buffer.from(text.replace('“', '\x93').replace('”', '\x94'), 'latin1')
    await n.bring(n.write({ [name]: text }, folder), space)
    expect(JSON.stringify(await n.records(space))).toContain('Café “Zürich”')
    for (const bytes of [
      dos,
      Buffer.from(dos, 'utf16le'),
      Buffer.from(dos, 'utf16le').swap16(),
      Buffer.from(text, 'utf16le'),
      western,
    ])
      expect(await n.bring(n.write({ [name]: bytes }, folder), space), name).toMatchObject({
        imported: 0,
        refused: 0,
      })
  }
  const [space, chinese] = [n.space(), n.write({ 'MEMORY.md': Buffer.from('c4e3bac3cac0bde7', 'hex') })]
  await expect(n.bring(chinese, space)).rejects.toMatchObject({ hint: expect.stringContaining('--encoding') })
  await n.bring(chinese, space, { encoding: 'gbk' })
  expect(await bodies(space)).toEqual(['你好世界'])
})

test('a truncated file, a ZIP that expands or escapes, and an alias explosion are refused with nothing written', async () => {
  const whole = await zip({ 'MEMORY.md': 'x'.repeat(10_000), 'aa/b.md': 'y' })
  const withSize = (size: number) => {
    const bytes = Buffer.from(whole)
    bytes.writeUInt32LE(size, bytes.indexOf('PK\x01\x02') + 24)
    return bytes
  }
  const aliases = Array.from(
    { length: 12 },
    (_, at) => `a${at + 1}: &a${at + 1} [${Array(9).fill(`*a${at}`).join(',')}]`,
  ).join('\n')
  const space = n.space()
  for (const [files, why] of [
    [{ 'a.af': JSON.stringify(agentFile('Ann')).slice(0, -9) }, 'cannot be read'],
    [{ 'g.jsonl': '{"name":"a","entityType":"t"}\n{"name":"b","ent' }, 'line 2'],
    [{ 'A.md': 'fine', 'B.md': '---\nname: cut' }, 'no closing line'],
    [{ 'a.zip': whole.subarray(0, -30) }, 'not a whole'],
    [{ 'a.zip': withSize(2 ** 31) }, 'more than 1GiB'],
    [{ 'a.zip': withSize(10) }, 'too many bytes'],
    [
      { 'a.zip': Buffer.from(whole.toString('latin1').replaceAll('aa/b.md', '../b.md'), 'latin1') },
      'invalid relative path',
    ],
    [{ 'a.yaml': `a0: &a0 x\n${aliases}` }, 'aliases'],
    [{ 'A.md': `---\na0: &a0 x\n${aliases}\n---\nx` }, 'aliases'],
  ] as const)
    await expect(n.bring(n.write(files), space)).rejects.toThrow(why)
  expect(await spaceNames()).not.toContain(space)

  const folder = n.write({ 'A.md': 'fine', 'B.md': 'also' })
  symlinkSync(n.write({ 'far.md': 'elsewhere' }), join(folder, 'CLAUDE.md'))
  await n.bring(folder, space)
  await n.bring(n.write({ 'o.json': { identifier: 'x', body: 'climbs', path: '../../escaped.md' } }), space)
  const { out } = await n.send(space, 'markdown')
  expect(textUnder(out)).toMatch(/^(?![^]*elsewhere)[^]*climbs/)
})

test('a PAM pack in its documented layout comes in, and the manifest says that this is untested', async () => {
  const memories = '{"id":"m1","content":"Ann keeps bees","kind":"fact","user_id":"ann"}'
  const files = {
    'manifest.json': '{"version":"1.1"}',
    'memories/assets.jsonl': memories,
    'roles/assets.jsonl': '{"name":"Clerk","content":"Be a clerk."}',
    'skills/s/SKILL.md': 'Do.',
    'evidence/e.json': '{}',
  }
  const packOf = async (text: string) =>
    n.write({
      'a.agentpack': await zip({
        ...files,
        'checksums.json': JSON.stringify({
          'memories/assets.jsonl': createHash('sha256').update(text).digest('hex'),
        }),
      }),
    })
  await expect(n.bring(await packOf('other'), n.space())).rejects.toThrow('checksum')
  const report = await n.bring(await packOf(memories), n.space())
  expect(report).toMatchObject({
    format: 'pam',
    created: 3,
    review: [{ key: 'skill/s' }, { key: 'role/clerk' }],
  })
  expect(JSON.stringify(report.loss)).toContain('untested against real packs')
})

test("OMP's checksum meets a vector that was worked out apart", () => {
  expect(
    checksumOf({
      identifier: 'MEMORY.md',
      created_at: '2026-10-14T00:00:00Z',
      media_type: 'text/markdown',
      body: 'hello',
    }),
  ).toBe('sha256:3589e6d08b11c5237d59097f5fab6285b8e837a165c570d04d1118ec10aecc53')
})

test('an import that is killed half way leaves nothing, and shows its progress when it is run again', async () => {
  const [space, file] = [n.space(), n.fresh('.json')]
  writeFileSync(
    file,
    JSON.stringify(
      Array.from({ length: 10_000 }, (_, at) => ({ id: `m${at}`, memory: `fact number ${at}` })),
    ),
  )
  const cut = finished(n.sandbox.spawn(['import', file, '--space', space, '--home', n.node.home]))
  await until(async () => (await n.node.client.transfers.progress({ space })).done > 1000)
  await n.node.kill()
  expect((await cut).status).toBe(1)
  await n.node.start()
  expect(await spaceNames()).not.toContain(space)
  const { json, stderr } = await n.node.run(['import', file, '--space', space, '--json'])
  expect([json.imported, stderr]).toEqual([10_000, expect.stringMatching(/importing: \d+ of 10000/)])
  const sent = await n.node.run(['export', '--space', space, '--out', n.fresh(), '--json'])
  expect([sent.json.exported, sent.stderr]).toEqual([10_000, expect.stringContaining('exporting: 10000')])
})

test("two graphs' entities of one name stay apart, a moved graph is revised, and neither returns poorer from another format", async () => {
  const space = n.space()
  const graph = (...entities: string[][]) =>
    n.write({
      'g.jsonl': entities
        .map(([name, ...observations]) =>
          JSON.stringify({ type: 'entity', name, entityType: 't', observations }),
        )
        .join('\n'),
    })
  await n.bring(graph(['user', 'avoids nuts'], ['Ann', 'sails'], ['Bob', 'golfs']), space)
  expect(await n.bring(graph(['user', 'works at Acme']), space)).toMatchObject({ created: 1, revised: 0 })
  expect(
    await n.bring(graph(['user', 'avoids nuts'], ['Ann', 'sails'], ['Bob', 'golfs', 'swims']), space),
  ).toMatchObject({ created: 0, revised: 1 })
  await n.bring(
    n.write({ 'm.json': ['ann', 'bob'].map((user_id) => ({ id: 1, user_id, memory: `of ${user_id}` })) }),
    space,
  )
  const folder = n.write({ 'A.md': '---\nname: Notes\n---\nFirst', 'sub/B.md': 'Second' })
  await n.bring(folder, space)
  expect((await n.bring(join(folder, 'sub/B.md'), space)).created).toBe(0)
  expect(textUnder((await n.send(space, 'mem0')).out)).toContain('Ann: sails')
  for (const format of ['af', 'omp', 'mem0', 'memorywire', 'langgraph', 'mcp']) {
    const { out } = await n.send(space, format)
    expect(await n.bring(out, space, { dryRun: true }), format).toMatchObject({ revised: 0, unchanged: 8 })
  }
})
