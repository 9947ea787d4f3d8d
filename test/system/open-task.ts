import { randomUUID } from 'node:crypto'
import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'
import { finalTask, offerCommand } from '../e2e/fixtures.ts'
import { type Daemon, type Sandbox, until } from '../support/processes.ts'

const HELD =
  'name=$(cat); echo >> "$name.runs"; until [ -e "$name.go" ]; do sleep 0.05; done; printf %s "$name"'

/** Offers `held`, whose tasks stay open until the test lets them go, to `requester` under its present DID. */
export function offerHeld(sandbox: Sandbox, worker: Daemon, requester: Daemon) {
  return offerCommand(worker, 'held', HELD, { allow: [requester.did], attempts: 3 }, sandbox.folder)
}

/** Returns once the handler runs. */
export async function openTask(sandbox: Sandbox, requester: Daemon, workerDid: string) {
  const name = randomUUID()
  const { id } = await requester.client.delegate(workerDid, 'held', name, { detach: true })
  await until(() => existsSync(join(sandbox.folder, `${name}.runs`)), 'the handler to start')
  const release = () => writeFileSync(join(sandbox.folder, `${name}.go`), '')
  return {
    id,
    release,
    runs: () => sandbox.read(`${name}.runs`).length,
    async complete() {
      release()
      const { state, output, error } = await finalTask(requester, id)
      expect({ state, output, error }).toEqual({ state: 'completed', output: name })
    },
  }
}

export async function expectEvidenceHolds(sandbox: Sandbox, node: Daemon, id: string) {
  const file = sandbox.write(`${id}.json`, JSON.stringify(await node.client.tasks.export({ id })))
  const verdict = await sandbox.run(['verify', file, '--json'])
  expect(verdict.json, verdict.stdout).toMatchObject({ valid: true })
}

/** A node looks for a peer's new key only once in ten seconds. A restart spares the next rotation that wait. */
export async function forgetLookUps(node: Daemon) {
  await node.kill('SIGTERM')
  await node.start()
}
