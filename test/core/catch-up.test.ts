import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { Refusal } from '../../did/refusal.ts'
import { openHome } from '../../node/open-home.ts'
import { run } from '../../node/run.ts'

// Real replicas hear of each other too quickly for a test to get in between, so this one's lag is made up.
test("a replica decides nothing on an envelope until it has caught up with the others' commits", async () => {
  const home = mkdtempSync(join(tmpdir(), 'anp-test-'))
  const options = { home, passphrase: 'test', env: {}, log() {}, settings: { port: 0, api: { port: 0 } } }
  const node = await run(await openHome(options), options)
  onTestFinished(async () => {
    node.stop()
    await node.ended
    rmSync(home, { recursive: true })
  })
  const { gate, wire, replicas, self } = node.core
  const handle = vi.fn(() => null)
  gate.add({ name: 'test.ask', profile: 'test', input: z.unknown(), changesState: false, handle }, undefined)
  const ask = async () => {
    const { text } = await wire.sign({ to: self.did, method: 'test.ask', profile: 'test', body: {} })
    return gate.receive(Buffer.from(text))
  }
  await ask()
  expect(handle).toHaveBeenCalledOnce()
  replicas.id = 'lagging'
  const sync = vi.spyOn(replicas, 'sync')

  sync.mockRejectedValueOnce(new Refusal('unavailable', 'the database is down'))
  expect((await ask()).refusal?.code).toBe('unavailable')
  sync.mockImplementationOnce(() => sleep(100).then(() => expect(handle).toHaveBeenCalledOnce()))
  expect((await ask()).refusal).toBeUndefined()
  expect(handle).toHaveBeenCalledTimes(2)
  replicas.id = undefined
})
