/** Half of what a node serves one peer by default. */
const AT_ONCE = 8

/** Lets a few of the transfers that this node starts run with each peer, and has the rest wait in order. */
export class Lanes {
  readonly #lanes = new Map<string, { running: number; waiting: Set<() => void> }>()

  async run<T>(peer: string, signal: AbortSignal, go: () => Promise<T>): Promise<T> {
    signal.throwIfAborted()
    const lane = this.#lanes.get(peer) ?? { running: 0, waiting: new Set() }
    this.#lanes.set(peer, lane)
    if (lane.running < AT_ONCE) lane.running++
    else await turnIn(lane.waiting, signal)
    try {
      return await go()
    } finally {
      const [next] = lane.waiting
      if (next !== undefined) next()
      else if (--lane.running === 0) this.#lanes.delete(peer)
    }
  }
}

function turnIn(waiting: Set<() => void>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const leave = (): void => {
      waiting.delete(leave)
      signal.removeEventListener('abort', leave)
      if (signal.aborted) reject(signal.reason)
      else resolve()
    }
    waiting.add(leave)
    signal.addEventListener('abort', leave)
  })
}
