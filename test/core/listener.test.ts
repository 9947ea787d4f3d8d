// The limits of a listener, at their edges, on real sockets.
import { EventEmitter, once } from 'node:events'
import type { Server } from 'node:http'
import { connect } from 'node:net'
import { expect, onTestFinished, test, vi } from 'vitest'
import { type SettingsInput, SettingsSchema } from '../../config/settings.ts'
import { Bodies } from '../../node/core/gate/bodies.ts'
import { type Fetch, listen } from '../../node/core/http.ts'

const limitsOf = (limits: SettingsInput['limits']) => SettingsSchema.parse({ limits }).limits

async function serve(limits: SettingsInput['limits'], fetch: Fetch, warn = vi.fn()) {
  const listener = await listen({ host: '127.0.0.1', port: 0 }, '', limitsOf(limits))
  listener.serve(fetch, { warn })
  onTestFinished(() => listener.close())
  return listener.port
}

/** Posts on a connection of its own, which stays open. It gives the answer, which is empty if the listener hung up. */
async function post(port: number, bytes = 0) {
  const socket = connect(port, '127.0.0.1').on('error', () => {})
  onTestFinished(() => void socket.destroy())
  socket.write(`POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${bytes}\r\n\r\n${' '.repeat(bytes)}`)
  return Promise.race([once(socket, 'data'), once(socket, 'close').then(() => '')]).then(String, () => '')
}

const answer = (text: string) => new Response(null, { headers: { 'x-said': text } })

test('as many connections as limits.connections are served, the next are closed, and the log says so once', async () => {
  const warn = vi.fn()
  const port = await serve({ connections: 3 }, () => answer('served'), warn)
  for (let count = 0; count < 3; count++) expect(await post(port)).toContain('served')
  expect(warn).not.toHaveBeenCalled()
  expect([await post(port), await post(port)]).toEqual(['', ''])
  expect(warn.mock.calls).toEqual([
    ['listener.full', { port, effect: expect.stringContaining('limits.connections') }],
  ])
})

test('open bodies may just fill limits.openBytes, and those up to 16 KiB are not counted', async () => {
  const limits = { envelope: '70000', openBytes: '100000' }
  const bodies = new Bodies(limitsOf(limits))
  const port = await serve(limits, async (request, bindings) => {
    const said = await bodies.read(request, bindings).then(
      () => 'taken',
      ({ message }: Error) => message,
    )
    // Its head is sent and its body never ends, so the request stays open.
    return new Response(new ReadableStream(), { headers: { 'x-said': said } })
  })
  expect(await post(port, 70_000)).toContain('taken')
  expect(await post(port, 30_001)).toContain('limits.openBytes')
  expect(await post(port, 30_000)).toContain('taken')
  expect(await post(port, 16_384)).toContain('taken')
  expect(await post(port, 16_385)).toContain('limits.openBytes')
})

// Node keeps these by a clock of its own, so the edge is what it is told. The next test sees it act.
test.for([
  [9999, 9999],
  [10_000, 10_000],
  [10_001, 10_000],
])('of a limits.requestTime of %i ms, the headers get %i', async ([requestTimeout, headersTimeout]) => {
  let server: Server | undefined
  const port = await serve({ requestTime: `${requestTimeout}ms` }, (_request, { incoming }) => {
    server = (incoming.socket as { server?: Server }).server
    return answer('served')
  })
  await post(port)
  expect(server).toMatchObject({ requestTimeout, headersTimeout })
})

test('a request that dribbles past limits.requestTime is cut off, and the wait for an answer is not counted', async () => {
  const bodies = new Bodies(limitsOf({}))
  const seen: string[] = []
  const [arrived, cutOff] = [new EventEmitter(), new EventEmitter()]
  const port = await serve({ requestTime: '1s' }, async (request, bindings) => {
    seen.push(
      await bodies.read(request, bindings).then(
        () => 'whole',
        () => 'broken',
      ),
    )
    arrived.emit('read')
    await once(cutOff, 'both')
    return answer('served')
  })
  /** Never silent for long, and never done. */
  const dribble = async (start: string) => {
    let said = ''
    const socket = connect(port, '127.0.0.1').on('error', () => {})
    socket.on('data', (chunk) => (said += chunk)).write(start)
    const drip = setInterval(() => socket.write('a'), 20)
    onTestFinished(() => {
      clearInterval(drip)
      socket.destroy()
    })
    await new Promise((resolve) => socket.on('close', resolve))
    return said
  }

  const quick = post(port, 10)
  await once(arrived, 'read')
  const head = 'POST / HTTP/1.1\r\nHost: localhost\r\n'
  const slow = await Promise.all([
    dribble(`${head}X-Long: `),
    dribble(`${head}Content-Length: 10000\r\n\r\n`),
  ])
  cutOff.emit('both')

  expect(slow).toEqual(Array(2).fill(expect.stringContaining('408 Request Timeout')))
  expect(await quick).toContain('served')
  await expect.poll(() => seen).toEqual(['whole', 'broken'])
})
