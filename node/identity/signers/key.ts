import { ed25519 } from '../../../did/ed25519.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import type { Connect, Connection } from './device.ts'

/** An Ed25519 key that never enters this process. */
export interface ExternalKey {
  publicKey: Uint8Array
  /** Fails only as `unavailable`, with a message that a peer may see and the cause in the hint. */
  sign(message: Uint8Array): Promise<Uint8Array>
  close(): Promise<void>
}

/** How long a device that failed is left alone. */
const PAUSE_MS = 1000
/** The rest wait here, so that the time a device takes to answer does not grow with the load. */
const MAX_IN_FLIGHT = 16
const MAX_WAIT_MS = 10_000

function unavailable(cause: unknown): Refusal {
  const cure = cause instanceof Refusal && cause.hint !== undefined ? ` ${cause.hint}` : ''
  return new Refusal('unavailable', 'the node cannot sign just now', {
    hint: `The signer failed: ${messageOf(cause)}.${cure}`,
    retryAfterMs: PAUSE_MS,
  })
}

/** Keeps a connection to a device, makes another after a failure, and checks every signature. */
export class DeviceKey implements ExternalKey {
  readonly publicKey: Uint8Array
  readonly #connect: Connect
  readonly #waiting = new Set<() => void>()
  #connection: Promise<Connection> | undefined
  #failure: { cause: unknown; until: number } | undefined
  #closing: Promise<unknown> = Promise.resolve()
  #inFlight = 0

  constructor(connect: Connect, publicKey: Uint8Array, connection?: Connection) {
    this.#connect = connect
    this.publicKey = publicKey
    this.#connection = connection && Promise.resolve(connection)
  }

  // A property, so that it can be passed on as a `Signer`'s own.
  readonly sign = async (message: Uint8Array): Promise<Uint8Array> => {
    await this.#enter()
    try {
      return await this.#signNow(message)
    } finally {
      this.#leave()
    }
  }

  readonly close = async (): Promise<void> => {
    this.#drop(new Error('the key was closed'), Number.POSITIVE_INFINITY)
    await this.#closing
  }

  async #signNow(message: Uint8Array): Promise<Uint8Array> {
    if (this.#failure !== undefined && performance.now() < this.#failure.until) {
      throw unavailable(this.#failure.cause)
    }
    this.#connection ??= this.#connect(this.publicKey)
    const connection = this.#connection
    try {
      const signature = await (await connection).sign(message)
      if (ed25519.verify(signature, message, this.publicKey)) return signature
      throw new Refusal('conflict', "its signature is not by the node's key", {
        hint: 'The URI now names another key. Restore the old one in the device, or rotate to a new one.',
      })
    } catch (cause) {
      if (this.#connection === connection) this.#drop(cause, PAUSE_MS)
      // The others in flight fail because their connection was closed, which explains nothing.
      throw unavailable(this.#failure?.cause ?? cause)
    }
  }

  #drop(cause: unknown, pauseMs: number): void {
    this.#failure = { cause, until: performance.now() + pauseMs }
    const closed = this.#connection?.then((connection) => connection.close()).catch(() => {})
    this.#closing = this.#closing.then(() => closed)
    this.#connection = undefined
  }

  async #enter(): Promise<void> {
    if (this.#inFlight < MAX_IN_FLIGHT) {
      this.#inFlight++
      return
    }
    await new Promise<void>((resolve, reject) => {
      const admit = (): void => {
        clearTimeout(timer)
        resolve()
      }
      const timer = setTimeout(() => {
        this.#waiting.delete(admit)
        reject(unavailable(new Error('it is asked for more signatures than it can make')))
      }, MAX_WAIT_MS)
      this.#waiting.add(admit)
    })
  }

  #leave(): void {
    const [next] = this.#waiting
    if (next === undefined) {
      this.#inFlight--
      return
    }
    this.#waiting.delete(next)
    next()
  }
}
