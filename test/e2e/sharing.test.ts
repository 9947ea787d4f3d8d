import { expect, test } from 'vitest'
import type { Result } from '../support/processes.ts'
import { CLI, refusal, startPair } from './fixtures.ts'

const { requester: owner, worker: holder, offer } = await startPair()
await owner.client.peers.add({ name: 'partner', peer: holder.did })
await holder.client.peers.add({ name: 'supplier', peer: owner.did })

const said = ({ stdout, stderr }: Result) => stdout + stderr

test('a space is shared, read and written, and after its revocation the very next read and write are refused', async () => {
  const space = 'projects/a'
  await owner.client.memory.add({ space, body: 'Deliveries go to gate four' })
  await owner.client.memory.add({ space: 'projects/ab', body: 'The gate code is kept here' })
  const read = ['memory', 'search', 'gate', '--from', 'supplier', '--space', space]
  const write = (key: string) => ['state', 'put', key, '"Gate 5"', '--to', 'supplier', '--space', space]

  const grant = await owner.must('memory', 'share', space, 'partner', '--can', 'read,write')
  expect(grant).toMatchObject({ audience: holder.did, actions: ['read', 'write'], delivery: 'taken' })
  expect((await holder.must(...read)).items).toMatchObject([
    { body: 'Deliveries go to gate four', trust: 'peer', from: owner.did },
  ])
  expect(await holder.must(...write('task/before'))).toMatchObject({ disposition: 'commit' })
  expect(await owner.client.state.get({ space, key: 'task/before' })).toMatchObject({ writer: holder.did })

  const revoked = await owner.run(['grant', 'revoke', grant.id.slice(0, 18)])
  expect(revoked.stdout).toMatch(/^state +revoked$/m)
  expect(refusal(await holder.run([...read, '--json'])).code).toBe('grant_revoked')
  const { status, json } = await holder.run([...write('task/after'), '--json'])
  expect({ status, ...json }).toMatchObject({ status: 1, disposition: 'reject', code: 'grant_revoked' })
  expect(await holder.run(['state', 'sent', String(json.sent)])).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('(grant_revoked)'),
  })
})

test('a handler reads what its task shares through its own node, and the receipt names the grant', async () => {
  await owner.client.memory.add({ space: 'orders', body: 'Order 17 is for bolts' })
  await offer('look', `${CLI} memory search order --from "$ANP_CALLER" --json`)

  const task = await owner.must('delegate', 'partner', 'look', '--text', '', '--share', 'orders')
  expect(JSON.parse(task.output).items).toMatchObject([{ body: 'Order 17 is for bolts', trust: 'peer' }])
  expect(task.grants).toMatchObject([{ space: 'orders', actions: ['read'] }])
  expect(task.receipt.credentialSubject.grants).toEqual([task.grants[0].id])
  await expect(holder.client.memory.list({ from: owner.did, space: 'orders' })).rejects.toMatchObject({
    code: 'grant_revoked',
  })
})

test("a peer's purpose and records cannot steer the terminal, or pass for a line of ours", async () => {
  const space = 'hostile'
  const text = 'trap \u001b[2J\u009b31m\u202e\nstate     active'
  await owner.client.state.put({ space, key: 'memory/trap', body: text })
  const { id } = await holder.client.memory.request({ peer: owner.did, space, purpose: text })
  const results = await Promise.all([owner.run(['grant', 'list']), owner.run(['grant', 'show', id])])
  await owner.client.grants.approve({ id })
  const from = ['--from', 'supplier', '--space', space]
  results.push(
    ...(await Promise.all([
      holder.run(['memory', 'list', ...from]),
      holder.run(['memory', 'show', 'memory/trap', ...from]),
    ])),
  )
  for (const result of results) {
    expect(said(result)).toContain('trap \\u001b[2J\\u009b31m\\u202e')
    expect(said(result).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u)
    expect(said(result)).not.toMatch(/^state +active/m)
  }
})
