import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { finalTask, offerCommand, refusal, tryTask, vouch } from '../e2e/fixtures.ts'
import { outsideIssuer } from '../support/outside-credentials.ts'
import { createSandbox, type Daemon, type Result, Sandbox, until } from '../support/processes.ts'
import { allAudit } from './support.ts'

const MAX_AGE_MS = 2000

describe('among running nodes', () => {
  const sandbox = new Sandbox()
  let issuer: Daemon
  let other: Daemon
  let holder: Daemon
  let worker: Daemon

  beforeAll(async () => {
    const env = { ANP_NODE_TRUST_STATUS_MAX_AGE: `${MAX_AGE_MS}ms` }
    ;[issuer, other, holder, worker] = await sandbox.startAll(['issuer', 'other', 'holder', 'worker'], env)
    await offerCommand(worker, 'open', 'cat')
  })
  afterAll(() => sandbox.clear())

  test('a suspended credential is refused, and admits again once resumed', async () => {
    await offerCommand(worker, 'paused', 'cat', { allow: [`credential:Paused@${issuer.did}`] })
    const { id } = await vouch(issuer, holder, 'Paused', { format: 'vc+jwt' })
    expect(await tryTask(holder, worker, 'paused')).toBe('completed')
    for (const [verb, state, outcome] of [
      ['suspend', 'suspended', 'credential_revoked'],
      ['resume', 'active', 'completed'],
    ] as const) {
      expect(await issuer.must('credential', verb, id)).toMatchObject({ state })
      await sleep(MAX_AGE_MS)
      expect(await tryTask(holder, worker, 'paused')).toBe(outcome)
    }
    await issuer.must('credential', 'revoke', id)
    expect(refusal(await issuer.run(['credential', 'resume', id, '--json'])).message).toContain('revoked')
  })

  test('a set of issuers admits by any member, and a change to it holds at the next request', async () => {
    await worker.must('trust', 'add', 'guild', issuer.url)
    await worker.must('offer', 'add', 'guild', '--exec', 'cat', '--allow', 'credential:Member@guild,level>=2')
    await vouch(issuer, holder, 'Member', { claims: { level: 1 } })
    await vouch(other, holder, 'Member', { claims: { level: 2 } })
    expect(await tryTask(holder, worker, 'guild')).toBe('credential_required')
    await worker.must('trust', 'add', 'guild', other.url)
    expect(await tryTask(holder, worker, 'guild')).toBe('completed')
    expect((await worker.run(['trust', 'list'])).stdout).toContain(other.did)
    await worker.must('trust', 'remove', 'guild', other.url)
    expect(await tryTask(holder, worker, 'guild')).toBe('credential_required')
  })

  test('--require keeps the input from a worker that lacks the credential', async () => {
    const rule = `credential:Clean@${issuer.url}`
    const delegate = () =>
      holder.run(['delegate', worker.url, 'open', '--text', 'x', '--require', rule, '--json'])
    const before = await worker.client.tasks.list({})
    expect(refusal(await delegate())).toMatchObject({
      code: 'credential_required',
      message: expect.stringContaining('Clean'),
    })
    expect(await worker.client.tasks.list({})).toEqual(before)

    const { id } = await vouch(issuer, worker, 'Clean', { format: 'eddsa-jcs-2022' })
    expect(await delegate()).toMatchObject({ status: 0, json: { output: 'x' } })
    await issuer.client.credentials.revoke({ id })
    await sleep(MAX_AGE_MS)
    expect(refusal(await delegate()).code).toBe('credential_revoked')
  })

  test('a token with a credential rule reaches only workers that hold it', async () => {
    const rule = `credential:Vetted@${issuer.url}`
    const { token } = await holder.must('token', 'create', 'bot', '--scope', 'agent', '--peer', rule)
    const asBot = (...words: string[]) => holder.run([...words, '--json'], { env: { ANP_TOKEN: token } })
    const delegate = () => asBot('delegate', worker.did, 'open', '--text', 'x')
    expect(refusal(await delegate()).message).toContain('Vetted')
    await vouch(issuer, worker, 'Vetted')
    expect(await delegate()).toMatchObject({ status: 0, json: { output: 'x' } })
    expect(refusal(await asBot('credential', 'issue', worker.did, '--type', 'Vetted')).code).toBe('forbidden')
  })

  test('credential verify prints each check, and names the one that fails', async () => {
    const issue = async (by: Daemon, to: Daemon) =>
      (await by.client.credentials.issue({ subject: to.did, type: 'Audited' })).credential as string
    const good = await issue(issuer, holder)
    const borrowed = await issue(issuer, other)
    const forged = good.replace(/[^.]+$/, borrowed.split('.')[2] as string)
    const demands = ['--holder', holder.did, '--require', `credential:Audited@${issuer.did}`]
    const verify = (stdin: string) => worker.run(['credential', 'verify', '-', ...demands], { stdin })

    const { status, stdout } = await verify(good)
    expect(status, stdout).toBe(0)
    for (const check of ['signature', 'holder', 'status'])
      expect(stdout).toMatch(new RegExp(`^ok +${check}`, 'm'))
    for (const [credential, check] of [
      [forged, 'signature'],
      [borrowed, 'holder'],
      [await issue(other, holder), 'rule'],
    ] as const) {
      expect(await verify(credential)).toMatchObject({
        status: 1,
        stdout: expect.stringMatching(new RegExp(`^not valid\\n[^]*^FAILED +${check}`, 'm')),
      })
    }
    for (const stdin of [forged, borrowed]) {
      const added = await holder.run(['credential', 'add', '-', '--json'], { stdin })
      expect(refusal(added).code).toBe('credential_invalid')
    }
  })

  test('a presentation verifies for its own nonce only', async () => {
    const { id } = await vouch(issuer, holder, 'Shown')
    await holder.must(
      'credential',
      'present',
      id,
      '--audience',
      worker.did,
      '--nonce',
      'n-1',
      '--out',
      'p.jwt',
    )
    const verify = (nonce: string) =>
      worker.run(['credential', 'verify', 'p.jwt', '--nonce', nonce, '--json'])
    expect(await verify('n-1')).toMatchObject({ status: 0, json: { valid: true, credentials: [{ id }] } })
    expect(await verify('n-2')).toMatchObject({ status: 1, json: { valid: false } })
  })

  test("hostile text in a stranger's credential stays text", async () => {
    const hostile = '\u001b[2J\u009b\u202e\r\nok  forged'
    const stranger = await outsideIssuer()
    const draft = { subject: holder.did, type: 'Odd', id: 'urn:odd', nowMs: Date.now() }
    const results: Result[] = []
    for (const odd of [{ claims: { [hostile]: hostile } }, { id: `urn:${hostile}` }, { type: hostile }]) {
      const stdin = (await stranger.issue({ ...draft, ...odd })) as string
      results.push(await holder.run(['credential', 'add', '-'], { stdin }))
      results.push(await holder.run(['credential', 'verify', '-', '--holder', worker.did], { stdin }))
    }
    for (const words of [
      ['credential', 'list'],
      ['audit', 'list'],
      ['credential', 'show', hostile],
    ]) {
      results.push(await holder.run(words))
    }
    expect(results[0]).toMatchObject({ status: 0, stdout: expect.stringContaining('\\u001b[2J') })
    for (const { stdout, stderr } of results)
      expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]|\u202e|^ok +forged/mu)
  })

  test.each([
    'credential issue x',
    'credential issue x --type T --claim level',
    'credential issue x --type T --format xml',
    'key rotate --compromised --grace 1h',
    'key rotate --root-signer local',
    'key rotate --root-file a --request b',
    'key offline --out -',
    'trust add guild',
    'move',
  ])('"%s" is wrong usage', async (line) => {
    expect(await other.run([...line.split(' '), '--json'])).toMatchObject({
      status: 2,
      json: { error: { code: 'usage' } },
    })
  })

  test('the audit logs hold these decisions, and verify', async () => {
    const { id } = await vouch(issuer, holder, 'Logged')
    await issuer.client.credentials.revoke({ id, reason: 'lapsed' })
    const entries = (await allAudit(issuer.client)).filter((entry) => JSON.stringify(entry).includes(id))
    entries.sort((one, other) => one.seq - other.seq)
    expect(JSON.stringify(entries)).toMatch(/credential\.issued.*credential\.revoked/)
    for (const node of [issuer, holder, worker])
      expect(await node.must('audit', 'verify')).toMatchObject({ valid: true })
  })
})

test('with the issuer down, work is admitted until the age, then waits, and goes on at its return', async () => {
  // Long enough that a loaded machine still sends a task within the half of it that a copy has left at least.
  const maxAgeMs = 10_000
  const env = { ANP_NODE_TRUST_STATUS_MAX_AGE: `${maxAgeMs}ms` }
  const [issuer, holder, worker] = await createSandbox().startAll(['issuer', 'holder', 'worker'], env)
  await offerCommand(worker, 'echo', 'cat', { allow: [`credential:Audited@${issuer.did}`] })
  const { credential } = await vouch(issuer, holder, 'Audited')
  expect(await tryTask(holder, worker, 'echo')).toBe('completed')

  await issuer.kill()
  const aged = sleep(maxAgeMs)
  expect(await tryTask(holder, worker, 'echo')).toBe('completed')
  await aged

  const waiting = await holder.client.delegate(worker.did, 'echo', 'later', { detach: true })
  const hurried = await holder.run([
    'delegate',
    worker.did,
    'echo',
    '--text',
    'now',
    '--deadline',
    '3s',
    '--json',
  ])
  expect(hurried).toMatchObject({ status: 1, json: { state: 'expired' } })
  expect(hurried.json.error.message).toContain('status list')
  await until(
    async () => (await holder.run(['task', 'show', waiting.id])).stdout.includes('status_unknown'),
    'the task to say why it waits',
  )
  const verdict = await worker.run(['credential', 'verify', credential as string, '--json'])
  expect(refusal(verdict).code).toBe('status_unknown')

  await issuer.start()
  expect(await finalTask(holder, waiting.id)).toMatchObject({ state: 'completed', output: 'later' })
  expect(await tryTask(holder, worker, 'echo')).toBe('completed')
  expect((await worker.client.tasks.list({})).items).toHaveLength(4)
})
