import * as Automerge from '@automerge/automerge'
import { expect, test } from 'vitest'
import { createSandbox, type Daemon, until } from '../support/processes.ts'
import { befriend, fill, verdictOf } from './sharing-support.ts'
import { allCommits } from './support.ts'

const KEY = 'profile/me'

test('two devices edit one profile while its owner is stopped, and all three end with one hash', async () => {
  const sandbox = createSandbox()
  const [desk, laptop] = await sandbox.startAll(['desk', 'laptop'])
  const phone = await sandbox.start('phone', ['--did-method', 'key'])
  const can = ['--can', 'read,export,write']
  await desk.must('state', 'edit', KEY, '--space', 'me', '--set', 'name=Ada', '--set', 'fax=1')
  for (const device of [laptop, phone]) {
    await desk.must('allow', 'requests', device.did, '--space', 'me', ...can, '--for', '1d')
    await device.client.peers.add({ name: 'desk', peer: desk.did })
    await device.must('memory', 'request', 'desk', 'me', '--purpose', 'My device', ...can)
    await device.must('memory', 'follow', 'desk', 'me')
  }

  await desk.kill('SIGTERM')
  const edit = (device: Daemon, ...flags: string[]) =>
    device.must('state', 'edit', KEY, '--to', 'desk', ...flags)
  const queued = [
    await edit(phone, '--set', 'address.city=Oslo', '--add', 'languages=no'),
    await edit(laptop, '--set', 'address.street=Storgata', '--add', 'languages=en', '--unset', 'fax'),
  ]
  expect(queued).toMatchObject([{ disposition: 'queued' }, { disposition: 'queued' }])
  // An edit that waits is on disk.
  await phone.kill()
  await phone.start()
  expect((await phone.must('state', 'get', KEY, '--from', 'desk')).body).toEqual({
    name: 'Ada',
    fax: 1,
    address: { city: 'Oslo' },
    languages: ['no'],
  })

  await desk.start()
  for (const [at, device] of [phone, laptop].entries()) {
    const isCommitted = async () =>
      (await verdictOf(device, 'state', 'sent', String(queued[at].sent))) === 'ok'
    await until(isCommitted, 'the edit to commit', 120_000)
  }
  const { body } = await desk.must('state', 'get', KEY, '--space', 'me')
  expect({ ...body, languages: body.languages.toSorted() }).toEqual({
    name: 'Ada',
    address: { city: 'Oslo', street: 'Storgata' },
    languages: ['en', 'no'],
  })
  const { hash, head } = await desk.must('state', 'hash', '--space', 'me')
  for (const device of [phone, laptop]) {
    const isInStep = async () => (await device.client.spaces.show({ space: 'me' })).head === head
    await until(isInStep, 'the replica to catch up', 120_000)
    expect((await device.run(['state', 'hash', '--space', 'me'])).stdout).toBe(`${hash}\n`)
  }
})

test('--changes takes what the Automerge library saved, and the library reads the result', async () => {
  const sandbox = createSandbox()
  const node = await sandbox.start('desk')
  const apply = (bytes: Uint8Array) =>
    verdictOf(node, 'state', 'edit', KEY, '--changes', sandbox.write('edit.bin', bytes))
  const first = Automerge.from<Record<string, unknown>>({ name: 'Ada', languages: ['en'] })
  expect(await apply(Automerge.save(first))).toBe('ok')

  await node.must('state', 'edit', KEY, '--add', 'languages=no')
  const heads = Automerge.getHeads(first)
  const second = Automerge.change(first, (document) => void (document.city = 'Oslo'))
  const changes = Automerge.saveSince(second, heads)
  expect([await apply(changes), await apply(changes)]).toEqual(['ok', 'ok'])
  const saved = `\ufeff${(await node.must('state', 'get', KEY)).automerge}\r\n`
  for (const encoding of ['utf8', 'utf16le'] as const)
    expect(await apply(Buffer.from(saved, encoding))).toBe('ok')
  sandbox.write('town.txt', '\ufeff"Oslo"\r\n')
  await node.must('state', 'edit', 'profile/other', '--set', 'town=@town.txt', '--set', 'handle=@@ada')
  expect((await node.must('state', 'get', 'profile/other')).body).toEqual({ town: 'Oslo', handle: '@ada' })
  expect(await apply(Buffer.from('{"city": "Bergen"}'))).toBe('invalid_input')

  const { body, automerge } = await node.must('state', 'get', KEY)
  expect(body).toEqual({ name: 'Ada', languages: ['en', 'no'], city: 'Oslo' })
  // Through JSON, since the text that a flag sets is an ImmutableString there.
  expect(JSON.parse(JSON.stringify(Automerge.load(Buffer.from(automerge, 'base64'))))).toEqual(body)
})

/** Kills `victim` as soon as `witness` tells that a space's handoff has come to a step. */
async function killAt(witness: Daemon, space: string, step: string, victim: Daemon) {
  for await (const event of witness.client.events({ after: '0' }))
    if (event.type === 'handoff.changed' && event.space === space && event.state === step)
      return victim.kill()
}

test.for(['source', 'target'] as const)(
  'a handoff whose %s is killed at each step never has two writers, and ends with one',
  async (side) => {
    const [source, target] = await createSandbox().startAll(['source', 'target'])
    await befriend(source, target)
    const victim = { source, target }[side]
    const moments = [
      [source, 'offered'],
      [source, 'copying'],
      [source, 'fenced'],
      [target, 'taken'],
    ] as const

    for (const [witness, step] of moments) {
      const space = `killed-${step}`
      await fill(source, space, 150)
      const committed = new Map<Daemon, string[]>([
        [source, []],
        [target, []],
      ])
      let writes = 0
      const tryWrite = async (node: Daemon) => {
        const key = `task/probe${writes++}`
        const outcome = await node.client.state.put({ space, key, body: 1 }).catch(() => undefined)
        if (outcome?.disposition === 'commit') committed.get(node)?.push(key)
        return outcome?.disposition === 'commit'
      }
      // A write to a name that the target does not have yet would make another space of that name.
      const hasArrived = () => target.client.spaces.show({ space }).then(Boolean, () => false)
      let isOver = false
      const probing = until(
        async () => {
          // The target first: once it has written, no later write of the source's may commit.
          const hasTargetWritten = (await hasArrived()) && (await tryWrite(target))
          const hasSourceWritten = await tryWrite(source)
          return hasTargetWritten && hasSourceWritten ? 'two writers' : isOver && 'never two'
        },
        'the handoff to end',
        300_000,
      )

      const killing = killAt(witness, space, step, victim)
      // The kill may come before this has its answer.
      await source.run(['state', 'handoff', 'target', '--space', space, '--detach'])
      await killing
      await victim.start()
      const ended = await source.must('state', 'handoff', 'target', '--space', space)
      isOver = true
      expect(await probing).toBe('never two')
      expect(ended).toMatchObject({ role: 'fenced', writer: target.did, handoff: { state: 'done' } })
      expect([await tryWrite(target), await tryWrite(source)]).toEqual([true, false])

      // Every write that either side acknowledged is in the one lineage, on its own side of the fence.
      const lineage = (await allCommits(target.client, space))
        .toReversed()
        .map(({ operations: [first] }) => first?.key ?? first?.op)
      const fence = lineage.indexOf('fence')
      expect(lineage[fence + 1]).toBe('activate')
      expect(lineage.slice(0, fence)).toEqual(expect.arrayContaining(committed.get(source) ?? []))
      expect(lineage.slice(fence)).toEqual(expect.arrayContaining(committed.get(target) ?? []))
      expect(await target.must('state', 'verify', '--space', space)).toMatchObject({ valid: true })
    }
  },
)
