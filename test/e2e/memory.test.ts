import { afterAll, beforeAll, expect, test } from 'vitest'
import { createClient } from '../../client/index.ts'
import { type Daemon, Sandbox } from '../support/processes.ts'
import { http, refusal } from './fixtures.ts'

const sandbox = new Sandbox()
let node: Daemon
beforeAll(async () => {
  node = await sandbox.start('a')
})
afterAll(() => sandbox.clear())

test('a text is remembered, found, handed out and forgotten', async () => {
  sandbox.write('note.txt', 'Zoë takes her café black')
  const key = (await node.run(['memory', 'add', '@note.txt', '--tag', 'food'])).stdout.trim()
  expect((await node.must('memory', 'search', 'cafe')).items).toMatchObject([
    { key, space: 'default', revision: 1, writer: node.did, trust: 'owner', tags: ['food'] },
  ])
  expect((await node.run(['memory', 'context', 'zoe'])).stdout).toMatch(/trust: owner.*\nZoë takes her café/)
  expect(await node.must('memory', 'forget', key)).toMatchObject({ preview: false, count: 1 })
  expect(refusal(await node.run(['memory', 'show', key, '--json'])).code).toBe('forgotten')
})

test('state put exits 0 only when it commits, and each disposition has a receipt', async () => {
  const absent = JSON.stringify({ digest: `sha-256:${'A'.repeat(43)}`, size: 1 })
  for (const [key, body, status, disposition, code] of [
    ['profile/city', '"Oslo"', 0, 'commit', undefined],
    ['profile/city', '"Bergen"', 1, 'reject', 'stale'],
    ['role/main', '"Be brief."', 1, 'quarantine', 'needs_review'],
    ['artifact/plan', absent, 1, 'defer', 'unavailable'],
  ] as const) {
    const result = await node.run(['state', 'put', key, body, '--json'])
    const { head } = await node.client.state.hash()
    expect([result.status, result.json.code]).toEqual([status, code])
    expect(result.json).toMatchObject({
      disposition,
      head,
      receipt: { disposition, head, issuer: node.did, proof: { proofValue: expect.any(String) } },
    })
  }
})

test('of 50 proposals on one head, or on one revision, one commits and 49 are stale', async () => {
  const race = async (proposalOf: (n: number) => object) => {
    const puts = Array.from({ length: 50 }, (_, n) =>
      http(node, 'POST /v1/state/put', { space: 'race', body: n, ...proposalOf(n) }),
    )
    const outcomes = (await Promise.all(puts)).map(({ json }) => json)
    expect(outcomes.filter(({ code }) => code === 'stale')).toHaveLength(49)
    const winner = outcomes.findIndex(({ disposition }) => disposition === 'commit')
    const [{ key }] = outcomes[winner].records
    expect((await node.client.state.get({ space: 'race', key })).body).toBe(winner)
  }
  const { head } = await node.client.state.put({ space: 'race', key: 'task/one', body: null })
  await race((n) => ({ key: `task/${n}`, base: head }))
  await race(() => ({ key: 'task/one', ifRevision: 1 }))
  expect(await node.client.state.verify({ space: 'race' })).toMatchObject({ valid: true, commits: 4 })
})

test("others' text cannot drive a terminal or pass for a command's own line", async () => {
  const { token } = await node.client.tokens.create({ name: 'crawler', scope: 'agent', spaces: ['web'] })
  const { state } = createClient({ url: node.apiUrl, token })
  const text = 'trap\x1b]52;c;eA==\x07\x9b2J\u202e\nFORGED\rFORGED\u2028FORGED\x85FORGED'
  const said = { space: 'web', body: text, title: text, tags: [text], extensions: { [text]: text } }
  const { review = '' } = await state.put({ ...said, key: 'memory/trap' })
  const shown = [await node.run(['review', 'show', review])]
  await node.client.reviews.approve({ id: review })
  const lines = [
    'list',
    'search trap --explain',
    'show memory/trap',
    'history memory/trap',
    'forget --trust agent',
  ]
  shown.push(...(await Promise.all(lines.map((line) => node.run(`memory ${line} --space web`.split(' '))))))
  for (const { stdout } of shown) {
    expect(stdout).toContain('trap\\u001b')
    expect(stdout).not.toMatch(/[^\P{Cc}\n]|[\u2028\u202e]|^FORGED/mu)
  }
})
