import { Worker } from 'node:worker_threads'
import { pauseFor } from '../pace.ts'
import { type Claim, pack } from './batch.ts'

// Run from source, as in tests, the thread still needs the built file.
const ENTRY = import.meta.url.endsWith('.ts') ? '../../../dist/node/core/signatures/child.js' : './child.js'
const IDLE_MS = 5000

interface Thread {
  worker: Worker
  /** It answers in the order in which it was asked. */
  waiting: { claims: number; answer: (holds: boolean) => void }[]
  hasAnswered: boolean
  idle: NodeJS.Timeout
}

// One for the process, since a second would only compete with it.
let current: Thread | undefined

function start(): Thread {
  const worker = new Worker(new URL(ENTRY, import.meta.url), { execArgv: [] })
  const waiting: Thread['waiting'] = []
  const end = (): void => {
    if (current === thread) current = undefined
    clearTimeout(thread.idle)
    for (const { answer } of waiting.splice(0)) answer(false)
    void worker.terminate()
  }
  const idle = setTimeout(() => waiting.length > 0 || end(), IDLE_MS).unref()
  const thread: Thread = { worker, waiting, hasAnswered: false, idle }
  worker.on('error', end).on('exit', end)
  worker.on('message', (holds: boolean) => {
    thread.hasAnswered = true
    waiting.shift()?.answer(holds)
    if (waiting.length > 0) return
    worker.unref()
    idle.refresh()
  })
  return thread
}

/** How many claims a new one would wait behind. There is no telling until the thread is up. */
export function backlog(): number | undefined {
  return current?.hasAnswered ? current.waiting.reduce((sum, { claims }) => sum + claims, 0) : undefined
}

/** True only if every signature holds. It is false too where no thread can run, so false proves nothing. */
export function holdInThread(claims: Claim[]): Promise<boolean> {
  let thread: Thread
  try {
    thread = current ??= start()
  } catch {
    return Promise.resolve(false)
  }
  const { buffer } = pack(claims)
  thread.worker.ref()
  thread.worker.postMessage(buffer, [buffer])
  return pauseFor(new Promise((answer) => thread.waiting.push({ claims: claims.length, answer })))
}
