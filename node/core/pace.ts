import { setImmediate as nextTurn } from 'node:timers/promises'

// Real time, whatever the node's clock: it is the event loop that is being shared.
const SLICE_MS = 8

let sliceEndsAt = 0
let turn: Promise<void> | undefined
let loads = 0

/** Whether work is waiting for its turn or its libraries. A simulated clock stands still until it goes on. */
export const isPaused = (): boolean => turn !== undefined || loads > 0

export function pause(): void {
  loads++
}

export function resume(): void {
  loads--
}

export function pauseFor<T>(loading: Promise<T>): Promise<T> {
  pause()
  return loading.finally(resume)
}

/** Await this often in long work. All such work shares one slice, so many spaces hold the loop no longer than one. */
export function pace(): Promise<void> | undefined {
  if (performance.now() < sliceEndsAt) return undefined
  return (turn ??= nextTurn().then(() => {
    turn = undefined
    sliceEndsAt = performance.now() + SLICE_MS
  }))
}
