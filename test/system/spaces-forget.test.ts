import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { createSandbox, type Daemon, until } from '../support/processes.ts'
import { filesHolding, IN_THE_CLEAR } from './home-files.ts'
import { allRecords, verifyBothWays } from './support.ts'

// One lower-case word that no stemmer shortens, so that an index would hold it unchanged.
const MARKER = 'zq7markerxk9'
const BYSTANDER = 'zq7bystanderxk9'

async function fill({ client }: Daemon, name: string, count: number, text: string, user = 'bob') {
  const operations = Array.from({ length: count }, (_, n) => ({
    op: 'put' as const,
    key: `memory/${name}${n}`,
    body: `${text} ${name} ${n} ${'and so on '.repeat(40)}`,
    scope: { user },
  }))
  expect((await client.state.propose({ operations })).disposition).toBe('commit')
}

async function restart(node: Daemon, signal: NodeJS.Signals = 'SIGTERM') {
  await node.kill(signal)
  await node.start()
}

test('after a forget the marker is in no file of the home, wherever it had been', async () => {
  const sandbox = createSandbox()
  const node = await sandbox.start('a', [], IN_THE_CLEAR)
  const put = (key: string, body: unknown, more = {}) => node.client.state.put({ key, body, ...more })
  const plant = async (round: string) => {
    await fill(node, `before-${round}`, 300, BYSTANDER)
    await put(`memory/revised-${round}`, `first ${MARKER} ${round}`)
    await put(`memory/revised-${round}`, 'second', { ifRevision: 1 })
    await put(`memory/removed-${round}`, { [MARKER]: round }, { id: `chosen-${round}` })
    await node.client.state.remove({ key: `memory/removed-${round}` })
    await put(`memory/described-${round}`, 'plain', {
      ...Object.fromEntries(
        ['title', 'type', 'channel', 'conflictKey', 'origin'].map((name) => [name, MARKER]),
      ),
      tags: [MARKER],
      scope: { user: MARKER },
      evidence: [{ ref: MARKER }],
      extensions: { [MARKER]: MARKER },
    })
    const { review = '' } = await put(`role/approved-${round}`, `Say ${MARKER}.`)
    expect((await node.client.reviews.approve({ id: review })).disposition).toBe('commit')
    expect((await put(`role/waiting-${round}`, `Shout ${MARKER}.`)).disposition).toBe('quarantine')
    expect((await put(`memory/revised-${round}`, `refused ${MARKER}`)).code).toBe('stale')
    const body = await node.client.artifacts.upload(Buffer.from(`${round} ${MARKER}`))
    expect((await put(`artifact/file-${round}`, body)).disposition).toBe('commit')
    expect((await node.client.memory.search({ query: MARKER, tags: [MARKER] })).items).not.toEqual([])
    expect((await node.client.memory.context({ query: MARKER })).text).toContain(MARKER)
    await fill(node, `after-${round}`, 300, BYSTANDER)
    const names = 'memory/revised memory/removed memory/described role/approved role/waiting artifact/file'
    return names.split(' ').map((name) => `${name}-${round}`)
  }
  const keys = await plant('old')
  // Opening the store turns its write-ahead log into a table file.
  await restart(node)
  keys.push(...(await plant('new')))
  expect(filesHolding(node, MARKER)).toEqual(
    expect.arrayContaining([/\d\.ldb$/, /\d\.log$/, /^blobs/].map((name) => expect.stringMatching(name))),
  )

  expect(await node.must('memory', 'forget', ...keys, '--yes')).toMatchObject({ count: 12 })
  expect(filesHolding(node, MARKER)).toEqual([])
  expect((await node.client.memory.search({ query: MARKER })).items).toEqual([])
  expect((await node.client.reviews.list()).items).toEqual([])
  await restart(node)
  expect(filesHolding(node, MARKER)).toEqual([])
  expect(await allRecords(node.client)).toHaveLength(1200)
  await verifyBothWays(node)
  expect(sandbox.read('lineage.json')).toContain(BYSTANDER)
  expect(sandbox.read('lineage.json')).not.toContain(MARKER)
})

test('a forget by scope erases a thousand records from among others, and the name of the scope', async () => {
  const node = await createSandbox().start('a', [], IN_THE_CLEAR)
  for (const round of ['old', 'new']) {
    if (round === 'new') await restart(node)
    await fill(node, `kept-${round}`, 500, BYSTANDER)
    await fill(node, `hers-${round}`, 500, MARKER, MARKER)
  }
  const forget = ['memory', 'forget', '--scope', `user=${MARKER}`]
  expect(await node.must(...forget)).toMatchObject({ preview: true, count: 1000 })
  expect(filesHolding(node, MARKER).length).toBeGreaterThan(1)
  expect(await node.must(...forget, '--yes')).toMatchObject({ preview: false, count: 1000 })
  expect(filesHolding(node, MARKER)).toEqual([])
  expect(await allRecords(node.client)).toHaveLength(1000)
  expect(await verifyBothWays(node)).toMatchObject({ erased: 1000 })
})

test('a node that is killed between a forget and its purge finishes the purge by itself', async () => {
  const node = await createSandbox().start('a', [], IN_THE_CLEAR)
  await fill(node, 'kept', 1000, BYSTANDER)
  // The kill races the purge, so it is repeated until one has come first.
  for (let round = 0, wasCutShort = false; !wasCutShort; round++) {
    expect(round, 'no kill came before the purge had ended').toBeLessThan(10)
    await fill(node, `hers-${round}-`, 400, MARKER, 'alice')
    const { seq } = (await node.client.spaces.list()).items[0] as { seq: number }
    const forgetting = node.client.memory.forget({ scope: { user: 'alice' }, yes: true }).catch(() => {})
    while ((await node.client.spaces.list()).items[0]?.seq === seq) await sleep(1)
    await node.kill()
    await forgetting
    wasCutShort = filesHolding(node, MARKER).length > 0
    await node.start()
    await until(() => filesHolding(node, MARKER).length === 0, 'the purge')
  }
  expect(await allRecords(node.client)).toHaveLength(1000)
  await verifyBothWays(node)
})
