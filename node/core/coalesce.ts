/** Those who ask for one thing at the same time share one run of the work that gets it. */
export class Coalescer<Result> {
  readonly #running = new Map<string, Promise<Result>>()

  running(key: string): Promise<Result> | undefined {
    return this.#running.get(key)
  }

  run(key: string, work: () => Promise<Result>): Promise<Result> {
    let running = this.#running.get(key)
    if (running === undefined) {
      running = work().finally(() => this.#running.delete(key))
      this.#running.set(key, running)
    }
    return running
  }
}
