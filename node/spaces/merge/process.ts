import { type ChildProcess, fork } from 'node:child_process'
import { Refusal } from '../../../did/refusal.ts'
import type { Reply, Request } from './child.ts'
import type { Merged, MergeJob } from './job.ts'
import type { Limits } from './limits.ts'

// Node 20 cannot run TypeScript, so the source starts the child that was built from it.
const ENTRY = import.meta.url.endsWith('.ts') ? '../../../dist/node/spaces/merge/child.js' : './child.js'
const WASM_PAGES_PER_MB = 16
/** The child times its own work. This much more allows for its start on a busy machine. */
const GRACE_MS = 20_000
/** How V8 ends a process whose heap is full. Windows has only the status. */
const OUT_OF_HEAP: unknown[] = ['SIGABRT', 'SIGTRAP', 134]

/** Automerge, in a child process with bounded memory. It takes one job at a time. */
export class MergeProcess {
  readonly #child: ChildProcess
  readonly #limits: Limits
  #settle: ((outcome: Merged | Error) => void) | undefined
  #hasEnded = false

  constructor(limits: Limits) {
    const { wasmMb, heapMb } = limits
    this.#limits = limits
    this.#child = fork(new URL(ENTRY, import.meta.url), {
      env: {},
      execArgv: [`--wasm-max-mem-pages=${wasmMb * WASM_PAGES_PER_MB}`, `--max-old-space-size=${heapMb}`],
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    })
    this.#child.on('message', (reply: Reply) => this.#receive(reply))
    this.#child.on('error', (error) => this.end(broken(`could not be run: ${error.message}`)))
    this.#child.on('exit', (status, signal) => {
      const isFull = OUT_OF_HEAP.includes(signal ?? status)
      this.end(
        isFull
          ? new Refusal('too_large', 'the document needs more memory to merge than is allowed')
          : broken(`ended with ${signal ?? `status ${status}`}`),
      )
    })
    // While a job is pending, its timer keeps the program running.
    this.#child.unref()
    this.#child.channel?.unref()
  }

  get hasEnded(): boolean {
    return this.#hasEnded
  }

  merge(job: MergeJob, actor: string | undefined): Promise<Merged> {
    return new Promise((resolve, reject) => {
      // A send fails only when the child has gone, which its exit or error reports.
      const request: Request = { job, actor, limits: this.#limits }
      if (this.#child.connected) this.#child.send(request, () => {})
      const timer = setTimeout(() => this.end(broken('did not answer')), this.#limits.jobMs + GRACE_MS)
      this.#settle = (outcome) => {
        clearTimeout(timer)
        this.#settle = undefined
        if (outcome instanceof Error) reject(outcome)
        else resolve(outcome)
      }
    })
  }

  /** The reason is what a pending job fails with. */
  end(reason: Refusal = broken('was ended')): void {
    this.#hasEnded = true
    this.#child.kill('SIGKILL')
    this.#settle?.(reason)
  }

  #receive(reply: Reply): void {
    this.#settle?.('merged' in reply ? reply.merged : new Refusal(reply.code, reply.message))
    if (reply.isSpent) this.end()
  }
}

const broken = (what: string): Refusal =>
  new Refusal('unavailable', `the process that merges records ${what}`)
