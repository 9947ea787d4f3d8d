import { mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createSandbox } from '../support/processes.ts'
import { refusal } from './fixtures.ts'

test('the demo tells its story, and leaves nothing behind', async () => {
  const sandbox = createSandbox()
  const temporary = join(sandbox.folder, 'tmp')
  mkdirSync(temporary)
  const { status, stdout, stderr } = await sandbox.run(['demo'], {
    env: { TMPDIR: temporary, ANP_NODE_PROT: '1' },
  })
  expect(status, stderr).toBe(0)
  expect(stdout).toMatch(
    /Discovery.*directory.*0.05 USD.*stranger is refused.*signs terms.*picked as the only.*kill -9.*Recovery.*verified offline.*A credential.*credential_revoked/s,
  )
  expect(stdout).toMatch(
    /Share: .*grant sha-256:.*Read: .*gate 4.*trust: peer.*Revoke: .*Refused: .*grant_revoked/s,
  )
  expect(stdout).not.toContain('payslips')
  expect(readdirSync(sandbox.folder, { recursive: true })).toEqual(['tmp'])
})

test('demo FILE --json counts that file', async () => {
  const sandbox = createSandbox()
  const { json } = await sandbox.run(['demo', sandbox.write('words.txt', 'one two\r\nthree'), '--json'])
  expect(json).toMatchObject({ ok: true, task: { attempt: 2 }, verification: { valid: true } })
  expect(json.task.output.trim()).toBe('3')
  expect(refusal(await sandbox.run(['demo', 'missing.txt', '--json'])).code).toBe('not_found')
})
