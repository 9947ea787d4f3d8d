import type { Core } from '../../core/core.ts'
import { Serial } from '../../core/serial.ts'
import { backoffMs, sleep, within } from '../../core/world.ts'
import { EndpointFault, requestVectors } from './embed-request.ts'

/** The longest that a search waits for vectors. */
export const PATIENCE_MS = 2000
const FIRST_PAUSE_MS = 1000
const MAX_PAUSE_MS = 60_000
const PROBE = 'ping'

/** The embeddings endpoint and its health. After a fault only a probe in the background waits on it. */
export class Endpoint {
  /** What its vectors are kept under, since those of two models cannot be compared. */
  readonly model: string
  /** Why it is not being used, if it is not. */
  fault: string | undefined
  readonly #core: Core
  readonly #url: string
  #recovery: Promise<void> = Promise.resolve()
  readonly #turns = new Serial()
  /** Since the last batch that worked: an endpoint may answer every probe and still refuse the load. */
  #failures = 0

  constructor(core: Core, url: string) {
    this.#core = core
    this.#url = url
    this.model = core.settings.embeddings.model ?? new URL(url).host
  }

  /** The vector of a query, or why there is none. */
  async embedQuery(text: string): Promise<Float32Array | string> {
    if (this.fault !== undefined) return this.fault
    const answer = await this.#ask(text)
    if (!(answer instanceof EndpointFault)) return answer
    // One caller's odd query must not turn vectors off for all.
    if (!answer.mayBeInput) this.noteFault(answer)
    return answer.message
  }

  async embedBatch(texts: string[]): Promise<Float32Array[]> {
    const vectors = await requestVectors(this.#core, this.#url, texts)
    this.#failures = 0
    return vectors
  }

  probe(): Promise<Float32Array | EndpointFault> {
    return this.#ask(PROBE)
  }

  /** Runs background work one piece at a time, and only while the endpoint is well. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.#turns.run(() => this.#recovery.then(work))
  }

  noteFault({ message }: EndpointFault): void {
    const { log, jobs } = this.#core
    if (this.fault !== undefined || jobs.signal.aborted) return
    this.fault = message
    log.warn('embeddings.unavailable', { reason: message })
    jobs.run('search.probe', () => (this.#recovery = this.#recover()))
  }

  async #recover(): Promise<void> {
    const { clock, random, jobs, log } = this.#core
    for (let probes = 1; this.fault !== undefined; probes++) {
      const pauseMs = backoffMs(random, this.#failures + probes, FIRST_PAUSE_MS, MAX_PAUSE_MS)
      await sleep(clock, pauseMs, jobs.signal)
      if (jobs.signal.aborted) return
      const answer = await this.probe()
      this.fault = answer instanceof EndpointFault ? answer.message : undefined
    }
    log.info('embeddings.available')
  }

  noteFailedBatch(fault: EndpointFault): void {
    this.noteFault(fault)
    this.#failures++
  }

  /** A late request is left to finish, since cutting it off can stop a server from loading its model. */
  async #ask(text: string): Promise<Float32Array | EndpointFault> {
    const request = requestVectors(this.#core, this.#url, [text]).then(
      ([vector]) => vector,
      (fault: unknown) => fault as EndpointFault,
    )
    const answer = await within(this.#core.clock, PATIENCE_MS, request)
    return answer ?? new EndpointFault(`takes more than ${PATIENCE_MS / 1000} s to answer`)
  }
}
