/** The open snapshots or iterators. While one is open, LevelDB keeps all that it can see. */
export class Readers {
  readonly #open = new Set<Promise<unknown>>()

  /** Counts a reader as open until the function that it returns is called. */
  enter(): () => void {
    let leave = (): void => {}
    void this.during(new Promise<void>((resolve) => (leave = resolve)))
    return leave
  }

  during<T>(reading: Promise<T>): Promise<T> {
    const end = (): boolean => this.#open.delete(ended)
    const ended: Promise<unknown> = reading.then(end, end)
    this.#open.add(ended)
    return reading
  }

  /** Waits for those that are open now, and not for any that begin later. */
  async ended(): Promise<void> {
    await Promise.all([...this.#open])
  }
}
