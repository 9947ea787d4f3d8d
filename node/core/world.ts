import { randomFillSync } from 'node:crypto'

export type Cancel = () => void

export interface Clock {
  /** Wall time in milliseconds. It may jump. */
  now(): number
  /** Milliseconds that only ever rise. */
  monotonic(): number
  after(ms: number, run: () => void): Cancel
}

export type Random = (length: number) => Uint8Array

// A longer delay would overflow and fire at once. Callers check the time again when they wake.
const MAX_DELAY_MS = 2 ** 31 - 1

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(ms, run) {
    const timer = setTimeout(run, Math.min(Math.max(Math.ceil(ms), 0), MAX_DELAY_MS))
    return () => clearTimeout(timer)
  },
}

const POOL_BYTES = 4096
let pool = Buffer.alloc(0)

/** Drawn in bulk, since a call into OpenSSL for each nonce costs more than the rest of making it. */
export const systemRandom: Random = (length) => {
  if (pool.length < length) pool = randomFillSync(Buffer.allocUnsafeSlow(Math.max(POOL_BYTES, length)))
  const bytes = pool.subarray(0, length)
  pool = pool.subarray(length)
  return bytes
}

export function randomHex(random: Random, bytes: number): string {
  const drawn = random(bytes)
  return (Buffer.isBuffer(drawn) ? drawn : Buffer.from(drawn)).toString('hex')
}

/** A UUID of version 7. These sort by time, which keeps the store's writes close together. */
export function timeOrderedId(random: Random, nowMs: number): string {
  const time = nowMs.toString(16).padStart(12, '0')
  const rest = randomHex(random, 10)
  const variant = '89ab'[Number.parseInt(rest[3] as string, 16) % 4] as string
  return `${time.slice(0, 8)}-${time.slice(8)}-7${rest.slice(0, 3)}-${variant}${rest.slice(4, 7)}-${rest.slice(8)}`
}

/** A delay that doubles from `firstMs` up to `maxMs`, less up to half, so that retries spread out. */
export function backoffMs(random: Random, failures: number, firstMs: number, maxMs: number): number {
  const full = Math.min(maxMs, firstMs * 2 ** Math.min(failures - 1, 30))
  return full * (1 - (random(1)[0] as number) / 510)
}

/** Resolves when the time is up, or sooner if the signal aborts. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve()
  return new Promise((resolve) => {
    const wake = (): void => {
      cancel()
      signal?.removeEventListener('abort', wake)
      resolve()
    }
    const cancel = clock.after(ms, wake)
    signal?.addEventListener('abort', wake)
  })
}

/** What the promise gives, or `undefined` if it takes longer than `ms`. The work itself goes on. */
export function within<T>(clock: Clock, ms: number, promise: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => resolve(undefined))
    promise.then(resolve, reject).finally(cancel)
  })
}

/** Whether a wall time lies less than `spanMs` back. After the clock is set back, it does not. */
export function isWithin(clock: Clock, sinceMs: number | undefined, spanMs: number): boolean {
  const ageMs = clock.now() - (sinceMs ?? Number.NEGATIVE_INFINITY)
  return ageMs >= 0 && ageMs < spanMs
}
