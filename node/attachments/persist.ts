// What pushing and fetching share: going on until a transfer is done.
import { setMaxListeners } from 'node:events'
import { formatDuration } from '../../config/units.ts'
import { isObject, type Json, type JsonObject, parseJson } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { ATTACHMENT_PROFILE } from '../../protocol/attachment.ts'
import { fromRpcError } from '../../protocol/errors.ts'
import type { TransferAnswer } from '../core/transfer.ts'
import { MESSAGE_SERVICE } from '../core/transport.ts'
import { backoffMs, randomHex, sleep } from '../core/world.ts'
import type { Files } from './files.ts'
import type { Watchdog } from './watchdog.ts'

const FIRST_PAUSE_MS = 250
const LONGEST_PAUSE_MS = 30_000
const MAX_REFUSAL_BYTES = 8192

interface Course {
  id: string
  peer: string
  signal: AbortSignal
  waitMs?: number | undefined
  /** Strangers share one, since their DIDs are free. */
  lane?: string | undefined
}

/** Runs all at once. The first final failure, the signal or the node's stopping ends the rest. */
export async function together<Item>(
  { core }: Files,
  items: readonly Item[],
  signal: AbortSignal | undefined,
  move: (item: Item, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const aborter = new AbortController()
  setMaxListeners(0, aborter.signal)
  const stop = (): void => aborter.abort(new Refusal('interrupted', 'the transfer was stopped'))
  const others = signal === undefined ? [core.jobs.signal] : [core.jobs.signal, signal]
  for (const other of others) other.addEventListener('abort', stop)
  if (others.some(({ aborted }) => aborted)) stop()
  await Promise.all(
    items.map((item) => move(item, aborter.signal).catch((error: unknown) => aborter.abort(error))),
  )
  for (const other of others) other.removeEventListener('abort', stop)
  aborter.signal.throwIfAborted()
}

/**
 * Repeats `go` until it gets through or is refused for good. It calls `reached` with the receiver's offset. Only a
 * rise beyond all earlier ones counts as progress, which shortens the pauses and renews the patience.
 */
export async function persist(
  files: Files,
  { id, peer, signal, waitMs, lane = peer }: Course,
  go: (reached: (offset: number) => void) => Promise<void>,
): Promise<void> {
  const { clock, random, settings, log } = files.core
  let [best, failures, movedAtMs] = [0, 0, clock.monotonic()]
  const reached = (offset: number): void => {
    if (offset <= best) return
    ;[best, failures, movedAtMs] = [offset, 0, clock.monotonic()]
    files.troubles.delete(id)
  }
  for (;;) {
    try {
      await files.lanes.run(lane, signal, () => go(reached))
      return void files.troubles.delete(id)
    } catch (error) {
      signal.throwIfAborted()
      if (!(error instanceof Refusal && (error.retryable || error.code === 'replayed'))) throw error
      const { code, message, retryAfterMs = 0 } = error
      if (clock.monotonic() - movedAtMs >= (waitMs ?? settings.attachments.wait)) {
        const why = `${stoodStill(files, waitMs)}: ${message}`
        throw new Refusal('expired', why, { hint: 'Send it again once the peer can be reached.' })
      }
      files.troubles.set(id, { code, message })
      if (++failures === 1) log.info('attachment.held_up', { attachment: id, peer, code, reason: message })
      const pauseMs = backoffMs(random, failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS)
      await sleep(clock, Math.max(pauseMs, Math.min(retryAfterMs, LONGEST_PAUSE_MS)), signal)
    }
  }
}

export function stoodStill({ core }: Files, waitMs: number | undefined): string {
  const span = formatDuration(waitMs ?? core.settings.attachments.wait)
  return `the file did not move for ${span}${waitMs === undefined ? ' (attachments.wait)' : ''}`
}

/** Calls the service that the peer's document names, which for a node is the peer itself. */
export async function callService(
  { core }: Files,
  peer: string,
  name: string,
  body: JsonObject,
): Promise<Json> {
  const { did, json } = await core.documents.follow(peer)
  const services = Array.isArray(json.service) ? json.service.filter(isObject) : []
  const { serviceDid } = services.find(({ type }) => type === MESSAGE_SERVICE) ?? {}
  return core.wire.call({
    to: typeof serviceDid === 'string' ? serviceDid : did,
    method: `attachment.${name}`,
    profile: ATTACHMENT_PROFILE,
    targetKind: 'service',
    operation: { id: randomHex(core.random, 16), createdAtMs: core.clock.now() },
    body,
  })
}

/** It may always pass: the next go asks for a new ticket or slot, and hears there what is final. */
export async function refusalOf(
  peer: string,
  { status, body }: TransferAnswer,
  dog: Watchdog,
): Promise<Refusal> {
  let said: Refusal | undefined
  try {
    const chunks: Uint8Array[] = []
    let size = 0
    for await (const chunk of dog.watch(body)) {
      if ((size += chunk.length) > MAX_REFUSAL_BYTES) break
      chunks.push(chunk)
    }
    const json = parseJson(Buffer.concat(chunks), 8)
    if (isObject(json) && isObject(json.error) && isObject(json.error.data)) said = fromRpcError(json.error)
  } catch {
    // A proxy's error page: its status says all that we can use.
  }
  const message = `${peer} answered HTTP ${status} for the file${said === undefined ? '' : `: ${said.message}`}`
  return new Refusal(status === 429 ? 'rate_limited' : 'unreachable', message, {
    retryAfterMs: said?.retryAfterMs,
  })
}
