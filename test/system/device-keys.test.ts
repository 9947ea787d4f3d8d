import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { finalTask, offerCommand, refusal, tryTask } from '../e2e/fixtures.ts'
import { createSandbox, type Daemon } from '../support/processes.ts'
import { startSoftHsm, startVault } from './hsm.ts'
import { expectEvidenceHolds, forgetLookUps, offerHeld, openTask } from './open-task.ts'

const TAG_BYTES = 16

const currentKey = async (node: Daemon, role: string) =>
  (await node.client.keys.list()).items.find((key) => key.role === role && key.state === 'current')

describe.each([
  ['SoftHSM', startSoftHsm, 'PKCS11_PIN', /PIN/],
  ['Vault', startVault, 'VAULT_TOKEN', /token/i],
] as const)('with keys in %s', (_name, startDevice, secretName, secretWord) => {
  test('a whole delegation is signed there, and while it is down work waits and nothing is lost', async (context) => {
    const sandbox = createSandbox()
    const [workers, requesters] = await Promise.all([
      startDevice(context, sandbox.folder),
      startDevice(context, sandbox.folder),
    ])
    const signer = await workers.createKey('signing')
    const rootSigner = await workers.createKey('root')
    const worker = await sandbox.start(
      'worker',
      ['--signer', signer, '--root-signer', rootSigner],
      workers.env,
    )
    const requester = await sandbox.start(
      'requester',
      ['--signer', await requesters.createKey('own')],
      requesters.env,
    )

    await offerCommand(worker, 'env', 'env')
    const { id, output } = await requester.must('delegate', worker.url, 'env', '--text', '')
    expect(output).toContain('ANP_TASK_ID=')
    const secret = workers.env[secretName] as string
    expect(output).not.toContain(secret)
    for (const node of [requester, worker]) await expectEvidenceHolds(sandbox, node, id)
    const { keys } = JSON.parse(sandbox.read('worker/keys.json'))
    const sealedBytes = (role: string) => Buffer.from(keys[role].sealed, 'base64url').length - TAG_BYTES
    expect(['root', 'signing', 'libp2p'].map(sealedBytes)).toEqual([0, 0, 32])
    for (const name of ['keys.json', 'anp-node.yaml', 'node.log'])
      expect(sandbox.read(`worker/${name}`)).not.toContain(secret)

    await offerHeld(sandbox, worker, requester)
    const task = await openTask(sandbox, requester, worker.did)
    await workers.down()
    task.release()
    const doctor = await worker.run(['doctor'])
    expect(doctor).toMatchObject({ status: 1, stdout: expect.stringMatching(/fail +signer/i) })
    // The output is stored before its receipt is signed, so a kill must not make the handler run again.
    await sleep(1000)
    await worker.kill()
    await worker.start()
    const queued = await requester.client.delegate(worker.did, 'env', '', { detach: true })
    expect(
      (await requester.client.tasks.get({ id: task.id, wait: '1s', until: 'final' })).receipt,
    ).toBeUndefined()
    await workers.up()
    await task.complete()
    expect(task.runs()).toBe(1)
    expect((await finalTask(requester, queued.id)).state).toBe('completed')
    await expectEvidenceHolds(sandbox, requester, task.id)

    await requesters.down()
    const unsigned = await requester.must('delegate', worker.did, 'env', '--text', '', '--detach')
    await requester.kill()
    await requester.start()
    expect((await requester.client.tasks.get({ id: unsigned.id, wait: '1s' })).state).toBe('queued')
    await requesters.up()
    expect((await finalTask(requester, unsigned.id)).state).toBe('completed')
    for (const node of [requester, worker])
      expect(await node.must('audit', 'verify')).toMatchObject({ valid: true })
  })

  test('the signing key rotates into it, within it and back', async (context) => {
    const sandbox = createSandbox()
    const device = await startDevice(context, sandbox.folder)
    const [worker, requester] = await sandbox.startAll(['worker', 'requester'], device.env)
    await offerHeld(sandbox, worker, requester)
    const seen = new Set([(await currentKey(worker, 'signing'))?.publicKey])
    const first = await device.createKey('first')
    for (const place of [first, await device.createKey('second'), 'local']) {
      const task = await openTask(sandbox, requester, worker.did)
      await worker.must('key', 'rotate', '--signer', place)
      const key = await currentKey(worker, 'signing')
      expect(key?.place).toContain(place)
      seen.add(key?.publicKey)
      await task.complete()
      await forgetLookUps(requester)
    }
    expect(seen.size).toBe(4)
    await device.down()
    await worker.kill('SIGTERM')
    // A unit file may still name a key that has been retired.
    await worker.start(['--signer', first])
    await offerCommand(worker, 'echo', 'cat')
    expect(await tryTask(requester, worker, 'echo')).toBe('completed')
    expect(await worker.must('audit', 'verify')).toMatchObject({ valid: true })
  })

  test('init says what is wrong with a signer, and a second init works', async (context) => {
    const sandbox = createSandbox()
    const { env, createKey } = await startDevice(context, sandbox.folder)
    const uri = await createKey('present')
    const init = (signer: string, more = {}) =>
      sandbox.run(['init', '--home', 'node', '--port', '0', '--signer', signer, '--json'], {
        env: { ...env, ...more },
      })
    for (const [signer, more, cause] of [
      ['hsm://key', {}, /pkcs11:|vault:/],
      [uri, { [secretName]: 'wrong' }, secretWord],
      [uri.replace('present', 'absent'), {}, /no .*key/],
    ] as const) {
      const { message, hint } = refusal(await init(signer, more))
      expect(`${message} ${hint}`).toMatch(cause)
      expect(hint).toMatch(/\w+ \w+/)
      expect(existsSync(join(sandbox.folder, 'node/keys.json'))).toBe(false)
    }
    expect(await init(uri)).toMatchObject({ status: 0, json: { did: expect.stringMatching(/^did:wba:/) } })
  })
})
