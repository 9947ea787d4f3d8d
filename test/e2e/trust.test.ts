import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { createSandbox } from '../support/processes.ts'
import { refusal } from './fixtures.ts'

const MAX_AGE_MS = 2000

test('a credential admits its holder until its issuer revokes it, though the terms are cached', async () => {
  const env = { ANP_NODE_TRUST_STATUS_MAX_AGE: `${MAX_AGE_MS}ms` }
  const [issuer, holder, worker] = await createSandbox().startAll(['issuer', 'holder', 'worker'], env)
  const delegate = () => holder.run(['delegate', worker.url, 'echo', '--text', 'hello', '--json'])
  await worker.must('offer', 'add', 'echo', '--exec', 'cat', '--allow', `credential:Audited@${issuer.url}`)

  const missing = refusal(await delegate())
  expect(missing).toMatchObject({
    code: 'credential_required',
    hint: expect.stringContaining('credential add'),
  })
  expect(missing.message).toContain('Audited')
  expect(missing.message).toContain(issuer.did)

  const { id } = await issuer.must('credential', 'issue', holder.url, '--type', 'Audited', '--out', 'a.jwt')
  await holder.must('credential', 'add', 'a.jwt')
  const admitted = await delegate()
  expect(admitted).toMatchObject({ status: 0, json: { output: 'hello' } })

  await issuer.must('credential', 'revoke', id)
  await sleep(MAX_AGE_MS)
  const refused = await delegate()
  expect(refusal(refused).code).toBe('credential_revoked')
  // A refusal while agreeing terms would have come before there was a task.
  expect(refused.json).toMatchObject({ state: 'rejected' })
  expect(
    (await worker.client.tasks.list({})).items.filter(({ state }) => state === 'completed'),
  ).toHaveLength(1)
})
