// What no node can leave out: a task's exchanges, four signatures and four synced writes, on the node's own libraries.
// It checks nothing else, and keeps no record, index, event or audit entry.
import { hash, randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { ClassicLevel } from 'classic-level'
import sodium from 'sodium-native'
import { Pool } from 'undici'
import { startSide } from './process.js'

// As long as what a real envelope and a real receipt say beside the input.
const [META, RECEIPT] = [1000, 1400].map((size) => 'x'.repeat(size))
const [publicKey, secretKey] = [Buffer.alloc(32), Buffer.alloc(64)]
sodium.crypto_sign_seed_keypair(publicKey, secretKey, Buffer.alloc(32, 1))

function seal(content) {
  const signature = Buffer.allocUnsafe(64)
  sodium.crypto_sign_detached(signature, Buffer.from(hash('sha256', JSON.stringify(content))), secretKey)
  return JSON.stringify({ content, signature: signature.toString('base64') })
}

function unseal(text) {
  const { content, signature } = JSON.parse(text)
  const digest = Buffer.from(hash('sha256', JSON.stringify(content)))
  if (!sodium.crypto_sign_verify_detached(Buffer.from(signature, 'base64'), digest, publicKey))
    throw new Error('it does not verify')
  return content
}

/** Writes that come during one sync share the next. */
async function openStore(home) {
  const db = new ClassicLevel(home, { writeBufferSize: 32 * 2 ** 20 })
  await db.open()
  let next
  let last = Promise.resolve()
  return (key, value) => {
    if (next === undefined) {
      const batch = db.batch()
      last = last.then(() => {
        next = undefined
        return batch.write({ sync: true })
      })
      next = batch
    }
    next.put(key, value)
    return last
  }
}

async function serve(answer) {
  const server = createServer((request, response) => {
    let body = ''
    request.on('data', (chunk) => (body += chunk))
    request.on('end', () => void Promise.resolve(answer(body)).then((text) => response.end(text)))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return `http://127.0.0.1:${server.address().port}`
}

function caller(url) {
  const pool = new Pool(url)
  return (body) =>
    new Promise((resolve, reject) => {
      let text = ''
      pool.dispatch(
        { method: 'POST', path: '/', body },
        {
          onRequestStart() {},
          onResponseData: (_controller, chunk) => (text += chunk),
          onResponseEnd: () => resolve(text),
          onResponseError: (_controller, error) => reject(error),
        },
      )
    })
}

/** A side whose work is done by a process beside it, as by a daemon. */
async function sidecar(options) {
  const daemon = startSide('side.js', 'daemon')
  const { address } = await daemon.ask('start', { ...options, module: './floor.js', hasSidecar: false })
  return { address, daemon, stop: () => daemon.close() }
}

export async function worker({ home, hasSidecar, webhook }) {
  if (hasSidecar) return sidecar({ role: 'worker', home, webhook: await serve((input) => input) })
  const [put, handle] = [await openStore(home), webhook ? caller(webhook) : (input) => input]
  const address = await serve(async (request) => {
    const { id, input } = unseal(request)
    await put(`request/${id}`, request)
    const result = seal({ id, output: await handle(input), receipt: RECEIPT })
    await put(`result/${id}`, result)
    return result
  })
  return { address }
}

export async function requester({ home, hasSidecar }) {
  if (hasSidecar) {
    const side = await sidecar({ role: 'requester', home })
    return {
      ...side,
      connect: (address) => side.daemon.ask('connect', { address }),
      echo: caller(side.address),
    }
  }
  const put = await openStore(home)
  let call
  async function echo(input) {
    const id = `${Date.now()}-${randomUUID()}`
    const request = seal({ id, input, meta: META })
    await put(`request/${id}`, request)
    const result = await call(request)
    const { output } = unseal(result)
    await put(`result/${id}`, result)
    return output
  }
  return { address: await serve(echo), connect: (address) => void (call = caller(address)), echo }
}
