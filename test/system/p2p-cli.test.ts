import { pathToFileURL } from 'node:url'
import { expect, test } from 'vitest'
import { createSandbox } from '../support/processes.ts'

const P2P = ['--p2p', '/ip4/127.0.0.1/tcp/0']
const UP = ['offer', 'add', 'up', '--exec', 'tr a-z A-Z', '--allow']

test('two did:key nodes delegate both ways by one multiaddress, also after kill -9', async () => {
  const sandbox = createSandbox()
  const a = await sandbox.start('a', ['--did-method', 'key', ...P2P])
  const b = await sandbox.start('b', ['--did-method', 'key', ...P2P])
  const { multiaddrs } = await b.must('status')
  await b.must(...UP, a.did)
  expect((await a.must('delegate', multiaddrs[0], 'up', '--text', 'there')).output).toBe('THERE')
  await a.must(...UP, multiaddrs[0])
  await Promise.all([a.kill(), b.kill()])
  await Promise.all([a.start([]), b.start([])])
  expect((await b.run(['status'])).stdout).toContain(multiaddrs[0])
  expect((await b.must('delegate', a.did, 'up', '--text', 'back')).output).toBe('BACK')
  expect((await b.must('doctor')).checks.filter(({ status }: any) => status !== 'ok')).toEqual([])
})

test('a plain node loads libp2p only when a peer has no other address', async () => {
  const sandbox = createSandbox()
  const hooks = sandbox.write(
    'hooks.mjs',
    `import { appendFileSync } from 'node:fs'
     export function resolve(name, context, next) {
       if (name.includes('libp2p')) appendFileSync(new URL('loaded', import.meta.url), '.')
       return next(name, context)
     }`,
  )
  const register = `import { register } from 'node:module'; register('${pathToFileURL(hooks).href}')`
  const plain = await sandbox.start('plain', [], {
    NODE_OPTIONS: `--import ${sandbox.write('register.mjs', register)}`,
  })
  const both = await sandbox.start('both', P2P)
  const key = await sandbox.start('key', ['--did-method', 'key', ...P2P])
  await Promise.all([both.must(...UP, plain.did), key.must(...UP, plain.did)])
  await plain.must('delegate', both.url, 'up', '--text', 'x')
  await plain.must('doctor')
  expect(sandbox.read('loaded')).toBe('')
  const { multiaddrs } = await key.must('status')
  expect((await plain.must('delegate', multiaddrs[0], 'up', '--text', 'x')).output).toBe('X')
  expect(sandbox.read('loaded')).not.toBe('')
})
