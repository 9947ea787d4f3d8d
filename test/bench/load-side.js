// Callers that heed no refusal. They sign beforehand where they can, and speak bare HTTP, since they share the cores.
import { once } from 'node:events'
import { connect } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { createCaller } from '../support/caller.js'
import { obey } from './process.js'

const SETTLE_MS = 5000
const STRANGERS = 10_000
const TASK = { capability: 'echo', input: 'x'.repeat(600) }
const known = createCaller()
let flood

const requestOf = (body) =>
  Buffer.from(
    `POST /anp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
  )

/** Each connection asks again as soon as it is answered. Gives the function that hangs them all up. */
async function begin(address, connections, next, onAnswer) {
  const sockets = []
  while (sockets.length < connections) {
    const some = Array.from({ length: 128 }, () => connect(Number(new URL(address).port), '127.0.0.1'))
    await Promise.all(some.map((socket) => once(socket, 'connect')))
    sockets.push(...some)
  }
  for (const socket of sockets) {
    let answer = ''
    socket.setEncoding('latin1').on('data', (chunk) => {
      const [head, body] = (answer += chunk).split('\r\n\r\n')
      if (body?.length !== Number(/content-length: (\d+)/i.exec(head)?.[1])) return
      onAnswer(answer)
      answer = ''
      void next().then((request) => socket.write(request))
    })
    socket.write(await next())
  }
  await sleep(SETTLE_MS)
  return () => sockets.forEach((socket) => socket.destroy())
}

obey({
  introduce: () => ({ did: known.did }),

  /** The requests are rightly signed, each by another stranger. */
  async flood({ address, did, connections }) {
    const requests = []
    while (requests.length < STRANGERS) requests.push(requestOf(await createCaller().submit(did, TASK)))
    let sent = 0
    flood = { answers: 0 }
    flood.end = await begin(
      address,
      connections,
      async () => requests[sent++ % STRANGERS],
      () => flood.answers++,
    )
    Object.assign(flood, { answers: 0, startedAt: performance.now() })
  },

  calm() {
    flood.end()
    return { floodPerSecond: (flood.answers * 1000) / (performance.now() - flood.startedAt) }
  },

  /** Any answer but a completed task, or `rate_limited` with its Retry-After, ends the run. */
  async press({ address, did, connections, ms }) {
    const counts = { completed: 0, refused: 0 }
    const next = async () => requestOf(await known.submit(did, { ...TASK, wait_ms: '25000' }))
    const end = await begin(address, connections, next, (answer) => {
      if (answer.includes('"state":"completed"')) counts.completed++
      else if (/^HTTP\/1.1 429 [^]*retry-after: \d[^]*rate_limited/i.test(answer)) counts.refused++
      else throw new Error(`it answered ${answer}`)
    })
    Object.assign(counts, { completed: 0, refused: 0 })
    await sleep(ms)
    end()
    const perSecond = (count) => Math.round((count * 1000) / ms)
    return { completedPerSecond: perSecond(counts.completed), refusedPerSecond: perSecond(counts.refused) }
  },
})
