export interface Limits {
  /** Automerge's own memory. A document of 2 KB can ask for 600 MB of it. */
  wasmMb: number
  heapMb: number
  /** WebAssembly never gives memory back, so a process that has grown past this is not kept. */
  keptMb: number
  jobMs: number
  /** How long the process is kept with nothing to do. */
  idleMs: number
  /** Jobs that are running or waiting. */
  queued: number
}

export const LIMITS: Limits = {
  wasmMb: 256,
  heapMb: 192,
  keptMb: 192,
  jobMs: 10_000,
  idleMs: 60_000,
  queued: 256,
}

export const MAX_BODY_BYTES = 4 * 1024 * 1024
export const MAX_BODY_DEPTH = 128
