// Two nodes in one program: one offers a function, and the other delegates to it.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createNode } from 'anp-node'

const folder = mkdtempSync(join(tmpdir(), 'anp-example-'))
const start = (name) =>
  createNode({
    home: join(folder, name),
    passphrase: 'only an example',
    settings: { name, port: 0, api: { port: 0 }, log: { level: 'warn' } },
  })
const [requester, worker] = await Promise.all([start('requester'), start('worker')])

async function greet(name, task) {
  return `${await task.ask('Which greeting?')}, ${name}`
}
await worker.offer('greet', greet, { allow: [requester.did], inputSchema: { type: 'string' } })
const task = await requester.delegate(worker.url, 'greet', 'world', { answer: () => 'Hello' })
console.log(task.state, task.output)

await Promise.all([requester.close(), worker.close()])
rmSync(folder, { recursive: true })
