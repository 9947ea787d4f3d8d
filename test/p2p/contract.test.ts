// What every transport must do, shown on each between whole nodes on real sockets.
import { createHash } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { beforeAll, beforeEach, describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import type { DidDocument } from '../../did/document.ts'
import { Refusal } from '../../did/refusal.ts'
import { defineMethod } from '../../node/core/gate/method.ts'
import type { Transfer } from '../../node/core/transfer.ts'
import { httpsTransport, type Transport } from '../../node/core/transport.ts'
import { until } from '../support/processes.ts'
import { type Cable, failureOf, type Live, start, startWired } from './fixtures.ts'

const LIMITS = { maxBytes: 2 ** 20, timeoutMs: 30_000 }
const MIB = Buffer.alloc(2 ** 20, 'a mebibyte')

const WAYS: Record<string, () => Promise<{ server: Live; cable: Cable }>> = {
  https: () => startWired().then(({ live, http }) => ({ server: live, cable: http })),
  tcp: () => startWired().then(({ live, p2p }) => ({ server: live, cable: p2p })),
  websocket: () => startWired({}, '/ws').then(({ live, p2p }) => ({ server: live, cable: p2p })),
  async relay() {
    const { live, p2p } = await startWired({ hub: { allow: ['anyone'] } })
    return { server: await start({ via: live.node.url }), cable: p2p }
  },
}

async function sumOf(body: AsyncIterable<Uint8Array> | undefined) {
  const hash = createHash('sha256')
  for await (const chunk of body ?? []) hash.update(chunk)
  return hash.digest('hex')
}

async function* mebibytes(count: number, onEach = () => {}) {
  for (let sent = 0; sent < count; sent++) {
    onEach()
    yield MIB.subarray(sent % 7)
  }
}

/** The count once it has stopped rising. */
async function plateau(count: () => number) {
  for (let before = -1; before !== count() || before === 0; await sleep(100)) before = count()
  return count()
}

describe.each(Object.keys(WAYS))('by %s', (way) => {
  let client: Live
  let server: Live
  let cable: Cable
  let transport: Transport
  let peer: DidDocument
  const handle = vi.fn<(text: string) => Promise<string> | string>()

  const seal = (text: string) =>
    client.core.wire.sign({ to: server.did, method: 'test.say', profile: 'test', body: { text } })
  const send = async (text: string, limits = LIMITS) => {
    const { headers, body } = await transport.send(peer, text, limits)
    return { headers, ...JSON.parse(Buffer.from(body).toString()) }
  }
  const say = async (text: string, limits = LIMITS) => send((await seal(text)).text, limits)
  const transfer = (more: Partial<Transfer>) =>
    (transport as Required<Transport>).transfer(peer, {
      method: 'GET',
      uri: `${server.node.url}/attachments/x`,
      headers: {},
      signal: new AbortController().signal,
      ...more,
    })

  beforeAll(async () => {
    ;({ server, cable } = await (WAYS[way] as (typeof WAYS)[string])())
    client = await start()
    transport =
      way === 'https' ? httpsTransport(client.core.egress) : (client.core.p2p.transport as Transport)
    peer = await client.core.documents.resolve(server.did)
    const input = z.object({ text: z.string() })
    const method = { name: 'test.say', profile: 'test', input, changesState: false }
    server.core.gate.add(defineMethod({ ...method, handle: (call) => handle(call.input.text) }), undefined)
    server.core.acquaintances.push((did) => (did === client.did ? 'named' : undefined))
  })

  beforeEach(() => void handle.mockReset().mockImplementation((text) => text))

  test('each of many requests gets its own answer, and a slow one holds up no other', async () => {
    let release = (_text: string) => {}
    handle.mockImplementationOnce(() => new Promise((resolve) => (release = resolve)))
    const slow = say('slow')
    await until(() => handle.mock.calls.length === 1)
    const texts = Array.from({ length: 40 }, (_, at) => `é ${at} `.repeat(at === 7 ? 100_000 : 1))
    const answers = await Promise.all(texts.map((text) => say(text)))
    expect(answers.map(({ result }) => result)).toEqual(texts)
    release('at last')
    expect((await slow).result).toBe('at last')
  })

  test('the gate refuses a replay, a forgery and what is no JSON', async () => {
    const { text } = await seal('once')
    await send(text)
    const refusals = await Promise.all([text, text.replace('once', 'more'), '{'].map((one) => send(one)))
    const codes = refusals.map(({ error }) => error.data.details.code)
    expect(codes).toEqual(['replayed', 'bad_signature', 'invalid_json'])
  })

  test('a refusal says how long to wait', async () => {
    handle.mockRejectedValue(new Refusal('rate_limited', 'slow down', { retryAfterMs: 7000 }))
    const { error, headers } = await say('x')
    expect([error.data.details.code, headers['retry-after']]).toEqual(['rate_limited', '7'])
  })

  test('a request or an answer over the limit is refused, and the next gets through', async () => {
    expect((await send(' '.repeat(2 ** 20 + 1))).error.data.details.code).toBe('too_large')
    handle.mockReturnValueOnce('x'.repeat(2 ** 20))
    expect(await failureOf(say('x'))).toMatchObject({ code: 'too_large', mayHaveArrived: true })
    expect((await say('next')).result).toBe('next')
  })

  test('a request with no answer fails in time, and may have arrived', async () => {
    handle.mockImplementationOnce(() => sleep(400, 'late'))
    const failure = await failureOf(say('x', { ...LIMITS, timeoutMs: 100 }))
    expect(failure).toMatchObject({ code: 'unreachable', mayHaveArrived: true })
    expect((await say('next')).result).toBe('next')
  })

  test('bytes go up and come down whole, with their headers', async () => {
    server.core.serveTransfer = async ({ method, path, headers, body }) =>
      method === 'PUT'
        ? { status: 204, headers: { sum: await sumOf(body), path, echo: headers.ticket as string } }
        : { status: 206, headers: {}, body: mebibytes(6) }
    const sum = await sumOf(mebibytes(6))
    expect(await transfer({ method: 'PUT', headers: { ticket: 't' }, body: mebibytes(6) })).toMatchObject({
      status: 204,
      headers: { sum, echo: 't', path: expect.stringMatching(/\/attachments\/x$/) },
    })
    const { status, body } = await transfer({})
    expect([status, await sumOf(body)]).toEqual([206, sum])
  })

  test('a sender goes no faster than its reader, and learns when that has left', async () => {
    const counts = { up: 0, down: 0 }
    const served: AbortSignal[] = []
    server.core.serveTransfer = async ({ method, signal }) => {
      served.push(signal)
      if (method === 'PUT') await new Promise((resolve) => signal.addEventListener('abort', resolve))
      return { status: 200, headers: {}, body: mebibytes(100, () => counts.down++) }
    }
    const stop = new AbortController()
    const { signal } = stop
    const up = failureOf(transfer({ method: 'PUT', body: mebibytes(100, () => counts.up++), signal }))
    await transfer({ signal })
    for (const count of await Promise.all([plateau(() => counts.up), plateau(() => counts.down)]))
      expect(count).toBeLessThan(60)
    expect((await say('beside them')).result).toBe('beside them')
    stop.abort()
    await up
    // A socket that is not being read does not tell that it has closed.
    await until(() => served.filter(({ aborted }) => aborted).length >= (way === 'https' ? 1 : 2))
  })

  test('a refusal comes without the body having been read', async () => {
    server.core.serveTransfer = async () => ({ status: 401, headers: {} })
    expect((await transfer({ method: 'PUT', body: mebibytes(8) })).status).toBe(401)
  })

  test('a body that is cut short is never taken for whole', async () => {
    async function* broken() {
      yield* mebibytes(1)
      throw new Error('the disk failed')
    }
    server.core.serveTransfer = async () => ({ status: 200, headers: {}, body: broken() })
    await expect(transfer({}).then(({ body }) => sumOf(body))).rejects.toThrow()
  })

  test('a connection that breaks fails what was on it, and is replaced', async () => {
    handle.mockImplementationOnce(() => {
      cable.snap()
      return 'lost'
    })
    expect(await failureOf(say('x'))).toMatchObject({ code: 'unreachable', mayHaveArrived: true })
    await until(() => say('again').catch(() => undefined))
  })

  test('a peer that has stopped is unreachable, and nothing can have arrived', async () => {
    await server.node.close()
    await cable.unplug()
    await until(async () => (await failureOf(say('x'))).mayHaveArrived === false)
    expect(await failureOf(say('x'))).toMatchObject({ code: 'unreachable', mayHaveArrived: false })
  })
})
