import { createServer, type RequestListener } from 'node:http'
import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { HttpEgress } from '../../node/core/egress/http.ts'
import { EgressPolicy } from '../../node/core/egress/policy.ts'
import type { Transfer } from '../../node/core/transfer.ts'
import { listenOnLoopback } from '../support/processes.ts'

async function setUp(listener: RequestListener) {
  const server = createServer(listener)
  const seen = { connections: 0 }
  server.on('connection', () => seen.connections++)
  const { port, close } = await listenOnLoopback(server)
  const resolveHost = async () => [{ address: '127.0.0.1', family: 4 }]
  const egress = new HttpEgress({ policy: new EgressPolicy([], true), resolveHost })
  onTestFinished(() => egress.close().then(close))
  const local = `http://localhost:${port}`
  const transfer = (uri: string, source: string, more: Partial<Transfer> = {}) =>
    egress.transfer(
      { method: 'GET', uri, headers: {}, signal: new AbortController().signal, ...more },
      source,
    )
  return { port, local, seen, transfer }
}

test("a public peer's file is never at a private address, nor in the clear", async () => {
  const { port, local, seen, transfer } = await setUp((_request, response) => response.end())
  for (const uri of [
    local,
    `https://files.test:${port}`,
    `https://127.0.0.1:${port}`,
    `http://files.test:${port}`,
  ]) {
    await expect(transfer(uri, 'https://peer.test/did.json')).rejects.toMatchObject({
      code: 'forbidden',
      mayHaveArrived: false,
    })
  }
  expect(seen.connections).toBe(0)
})

test('a body is streamed, a redirect is not followed, and an answer that is cut short throws', async () => {
  const { local, transfer } = await setUp((request, response) => {
    if (request.url === '/moved') response.writeHead(307, { location: '/echo' }).end()
    else if (request.url === '/cut')
      response.writeHead(200, { 'content-length': 9 }).write('half', () => response.destroy())
    else request.pipe(response)
  })
  const read = async (path: string, more?: Partial<Transfer>) => {
    const { status, body } = await transfer(local + path, local, more)
    return [status, await text(body as AsyncIterable<Uint8Array>)]
  }
  const body = Readable.from([Buffer.from('one '), Buffer.from('two')])
  expect(await read('/echo', { method: 'PUT', body })).toEqual([200, 'one two'])
  expect(await read('/moved')).toEqual([307, ''])
  await expect(read('/cut')).rejects.toMatchObject({ code: 'UND_ERR_SOCKET' })
})
