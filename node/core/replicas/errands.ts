// What only the keeper can answer is asked through the store, so replicas need no address of each other's.
import { ConfigError } from '../../../config/error.ts'
import { messageOf, Refusal, type RefusalCode } from '../../../did/refusal.ts'
import { Bell } from '../bell.ts'
import type { Base } from '../core.ts'
import { pages } from '../store/store.ts'
import { randomHex } from '../world.ts'
import { NOTE_PREFIX } from './replicas.ts'

export type Fault = Pick<Refusal, 'code' | 'message' | 'hint' | 'retryAfterMs'>

type Errand = { kind: string; input: unknown; keeper: string | undefined } | Answer
type Answer = { answer: { output: unknown } | { fault: Fault } }
type Runner = (input: never, signal: AbortSignal) => Promise<unknown>

const LONGEST_WAIT_MS = 86_400_000

const toFault = ({ code, message, hint, retryAfterMs }: Fault): Fault => ({
  code,
  message,
  hint,
  retryAfterMs,
})
export const fromFault = ({ code, message, ...more }: Fault): Refusal => new Refusal(code, message, more)

export class Errands {
  readonly #base: Base
  readonly #runners = new Map<string, Runner>()
  readonly #running = new Map<string, AbortController>()
  readonly #bell: Bell

  constructor(base: Base) {
    this.#base = base
    this.#bell = new Bell(base)
    base.replicas.onChange(this.#bell.ring)
  }

  /** Gives a function that has the keeper run `run`, which takes and gives JSON. */
  define<Input, Output>(
    kind: string,
    run: (input: Input, signal?: AbortSignal) => Promise<Output>,
  ): (input: Input, signal?: AbortSignal, isRead?: boolean) => Promise<Output> {
    this.#runners.set(kind, run)
    return async (input, signal, isRead) => {
      while (!this.#base.replicas.isKeeper) {
        const answer = await this.#ask(kind, input, signal)
        if (answer !== undefined) {
          if ('fault' in answer) throw fromFault(answer.fault)
          return answer.output as Output
        }
        if (isRead && !signal?.aborted && !this.#base.jobs.signal.aborted) continue
        throw new Refusal(
          'unavailable',
          'the replica that had this request stopped, and may or may not have done it',
          {
            hint: 'Another has taken over. See how things stand, and try again.',
            retryAfterMs: 1000,
          },
        )
      }
      return run(input, signal)
    }
  }

  /** Called once this replica is the keeper, and has begun its work. */
  serve(): void {
    const { store, jobs, replicas } = this.#base
    if (replicas.id === undefined) return
    store.watch(NOTE_PREFIX, (key, text) => this.#take(key, text))
    jobs.run('errands', () =>
      jobs.persist(async () => {
        for await (const page of pages(store, { prefix: NOTE_PREFIX }))
          for (const entry of page) this.#take(...entry)
      }),
    )
  }

  async #ask(kind: string, input: unknown, signal?: AbortSignal): Promise<Answer['answer'] | undefined> {
    const { store, replicas, random, jobs } = this.#base
    const key = `${NOTE_PREFIX}${replicas.id}/errand/${randomHex(random, 8)}`
    const { keeper } = replicas
    let answer: Answer['answer'] | undefined
    const unwatch = store.watch(key, (_key, text) => {
      answer ??= (JSON.parse(text ?? '{}') as Partial<Answer>).answer
      this.#bell.ring()
    })
    try {
      await store.commit({ put: [[key, JSON.stringify({ kind, input, keeper } satisfies Errand)]] })
      await this.#bell.until(
        () => answer !== undefined || replicas.keeper !== keeper,
        LONGEST_WAIT_MS,
        signal,
      )
      return answer
    } finally {
      unwatch()
      jobs.run('errand', () => jobs.persist(() => store.commit({ delete: [key] })))
    }
  }

  #take(key: string, text: string | undefined): void {
    if (key.split('/')[2] !== 'errand') return
    if (text === undefined) return this.#running.get(key)?.abort()
    const { store, jobs, replicas } = this.#base
    const errand = JSON.parse(text) as Errand
    // One that was meant for an earlier keeper may have been done by that.
    if ('answer' in errand || errand.keeper !== replicas.id || this.#running.has(key)) return
    const asker = new AbortController()
    this.#running.set(key, asker)
    jobs.run('errand', async () => {
      try {
        await Promise.resolve()
        const answer = await this.#run(errand.kind, errand.input, asker.signal)
        await jobs.persist(() =>
          store.commit({ expect: [[key, text]], put: [[key, JSON.stringify({ answer })]] }),
        )
      } finally {
        this.#running.delete(key)
      }
    })
  }

  async #run(kind: string, input: unknown, signal: AbortSignal): Promise<Answer['answer']> {
    try {
      const run = this.#runners.get(kind)
      if (run === undefined)
        throw new Refusal('unavailable', 'the keeper runs an older version; finish the upgrade')
      return { output: await run(input as never, signal) }
    } catch (error) {
      if (error instanceof Refusal) return { fault: toFault(error) }
      if (error instanceof ConfigError)
        return { fault: toFault(new Refusal(error.code as RefusalCode, error.message, { hint: error.hint })) }
      this.#base.log.error('api.failed', { reason: (error as Error).stack ?? messageOf(error) })
      return { fault: toFault(new Refusal('internal', "the node failed; its keeper's log says why")) }
    }
  }
}
