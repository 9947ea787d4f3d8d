import { Worker } from 'node:worker_threads'
import { pauseFor } from '../../core/pace.ts'
import { type Claim, pack } from './signature-batch.ts'

// Run from source, as in tests, the thread still needs the built file.
const ENTRY = import.meta.url.endsWith('.ts')
  ? '../../../dist/node/spaces/copies/signature-thread.js'
  : './signature-thread.js'
const IDLE_MS = 5000

interface Thread {
  worker: Worker
  /** It answers in the order in which it was asked. */
  waiting: ((holds: boolean) => void)[]
  idle?: NodeJS.Timeout
}

// One for the process, since a second would only compete with it.
let current: Thread | undefined

function start(): Thread {
  const thread: Thread = {
    worker: new Worker(new URL(ENTRY, import.meta.url), { execArgv: [] }),
    waiting: [],
  }
  const { worker, waiting } = thread
  const end = (): void => {
    if (current === thread) current = undefined
    for (const answer of waiting.splice(0)) answer(false)
    void worker.terminate()
  }
  worker.on('error', end).on('exit', end)
  worker.on('message', (holds: boolean) => {
    waiting.shift()?.(holds)
    if (waiting.length > 0) return
    worker.unref()
    thread.idle = setTimeout(end, IDLE_MS).unref()
  })
  return thread
}

/** True only if every signature holds. It is false too where no thread can run, so false proves nothing. */
export function holdInThread(claims: Claim[]): Promise<boolean> {
  let thread: Thread
  try {
    thread = current ??= start()
  } catch {
    return Promise.resolve(false)
  }
  const batch = pack(claims)
  clearTimeout(thread.idle)
  thread.worker.ref()
  thread.worker.postMessage(batch, [batch.buffer])
  return pauseFor(new Promise((resolve) => thread.waiting.push(resolve)))
}
