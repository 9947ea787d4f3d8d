export interface Kept {
  name: string
  size: number
}

/** A place for large bytes. Names are ASCII, with `/` between their parts. */
export interface Bucket {
  /** Once it resolves, all of the bytes are safe. Until then, no reader gets some of them. */
  put(name: string, size: number, chunks: AsyncIterable<Uint8Array>): Promise<void>
  /** The bytes from `start` up to `end`, or fewer if there are no more. It throws `missing` where there are none. */
  read(name: string, start: number, end: number, signal?: AbortSignal): AsyncGenerator<Uint8Array>
  sizeOf(name: string): Promise<number | undefined>
  /** In the order of their names. The prefix is empty, or ends in `/`. */
  list(prefix: string): AsyncGenerator<Kept>
  remove(name: string): Promise<void>
}

/** What a file system throws, so that a reader need not know where the bytes were. */
export const missing = (name: string): Error =>
  Object.assign(new Error(`${name} is missing`), { code: 'ENOENT' })
