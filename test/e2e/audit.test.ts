import { readdirSync, statSync } from 'node:fs'
import { createServer } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import { csvRecord, jsonCell } from '../../cli/csv.ts'
import { logKey, readJson, type Store } from '../../node/core/store/store.ts'
import { createSandbox, listenOnLoopback, ON_POSTGRES } from '../support/processes.ts'

test("an edit to a stopped node's store is found, also when its seals go with it", async () => {
  const sandbox = createSandbox()
  const node = await sandbox.start('node')
  async function tamper(change: (store: Store) => Promise<unknown>) {
    await node.kill('SIGTERM')
    await sandbox.withStore(node.home, change)
    await node.start()
  }
  const { head } = await node.client.audit.verify()

  await tamper(async (store) => {
    const key = logKey('audit', 2)
    await store.commit({
      put: [[key, JSON.stringify({ ...(await readJson<object>(store, key)), by: '=forger' })]],
    })
  })
  const [edited, exported] = await Promise.all([
    node.run(['audit', 'verify']),
    node.run(['audit', 'export', '--format', 'csv']),
  ])
  expect(edited).toMatchObject({ status: 1, stderr: expect.stringContaining('entry 2 was changed') })
  expect(exported.stdout).toMatch(
    /^seq,at,type,by,peer,code,facts\r\n1,.*\r\n2,"[^"]+","[^"]+","'=forger",,,"\{/,
  )

  await tamper(async (store) =>
    store.commit({ delete: (await store.scan({ prefix: 'audit-seal/', limit: 1000 })).map(([key]) => key) }),
  )
  const [resealed, noted] = await Promise.all([
    node.run(['audit', 'verify']),
    node.run(['audit', 'verify', '--head', head]),
  ])
  expect(resealed.status).toBe(0)
  // Other replicas may write on past one's stop, so there only a seal's age makes it late.
  expect(resealed.stdout.includes('late: entries 1 to')).toBe(!ON_POSTGRES)
  expect(noted).toMatchObject({ status: 1, stderr: expect.stringContaining('cut off or rewritten') })
})

/** An API whose log has 2,500 entries when first asked, and never ends afterwards. */
async function growingLog(failAfter = Number.POSITIVE_INFINITY) {
  const entry = (seq: number) => ({ seq, at: 'now', type: 'task.finished', peer: 'p', note: '\u009b2J' })
  const server = createServer((request, response) => {
    const query = new URL(request.url ?? '', 'http://localhost').searchParams
    const after = Number(query.get('cursor'))
    const page = Array.from({ length: Number(query.get('limit')) }, (_, at) => entry(after + at + 1))
    const items = query.get('order') === 'oldest' ? page : [entry(2500)]
    response.writeHead(after > failAfter ? 500 : 200, { 'content-type': 'application/json' })
    response.end(JSON.stringify({ items, next: String(items.at(-1)?.seq) }))
  })
  const { port, close } = await listenOnLoopback(server)
  onTestFinished(close)
  return { env: { ANP_API_URL: `http://127.0.0.1:${port}`, ANP_TOKEN: 'token' } }
}

test('an export ends where the log did at its start, and a file is written whole or not at all', async () => {
  const [sandbox, sound, failing] = [createSandbox(), await growingLog(), await growingLog(1500)]
  const path = sandbox.write('log.CSV', 'old')
  sandbox.write('kept.jsonl', 'old')
  const [lines, file, failed, ...misused] = await Promise.all([
    sandbox.run(['audit', 'export'], sound),
    sandbox.run(['audit', 'export', '--out', path, '--json'], sound),
    sandbox.run(['audit', 'export', '--out', 'kept.jsonl'], failing),
    sandbox.run(['audit', 'export', '--json'], sound),
    sandbox.run(['audit', 'export', '--json', '--out', '.'], sound),
  ])

  const numbers = lines.stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line).seq)
  expect(numbers).toEqual(Array.from({ length: 2500 }, (_, at) => at + 1))
  expect(lines.stdout).not.toContain('\u009b')
  expect(file.json).toEqual({ format: 'csv', entries: 2500, path })
  expect(sandbox.read('log.CSV').split('\r\n').at(-2)).toBe(
    '2500,"now","task.finished",,"p",,"{""note"":""\\u009b2J""}"',
  )
  expect(statSync(path).mode & 0o777).toBe(0o600)
  expect([failed.status, sandbox.read('kept.jsonl')]).toEqual([1, 'old'])
  expect(readdirSync(sandbox.folder).sort()).toEqual(['kept.jsonl', 'log.CSV'])
  for (const { json } of misused) expect(json).toMatchObject({ error: { code: 'usage' } })
})

test.each([
  ['a "b", c', '"a ""b"", c"'],
  ['=1+1', `"'=1+1"`],
  ['\t \u200b@SUM(A1)', `"'  \u200b@SUM(A1)"`],
  ['a;-1;+1', `"a;'-1;'+1"`],
  ['\r\n=1\u001b[2J', '"\\u000d\\n=1\\u001b[2J"'],
  [jsonCell({ a: ';=1' }), '"{""a"":""\\u003b=1""}"'],
])('%j stays text in CSV', (text, field) => {
  expect(csvRecord([1, text])).toBe(`1,${field}\r\n`)
})
