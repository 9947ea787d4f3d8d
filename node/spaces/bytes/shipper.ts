// The holder's side of writing an artifact: its bytes go to the owner before the proposal that names them.
import { Refusal } from '../../../did/refusal.ts'
import { DepositAnswer } from '../../../protocol/spaces/wire.ts'
import type { BlobInfo } from '../../core/blobs.ts'
import type { Letter } from '../../core/outbox/outbox.ts'
import type { Work } from '../../core/work.ts'
import { sleep, within } from '../../core/world.ts'
import { callPeer } from '../remote/call.ts'
import { type Sent, type SentContent, sentKey } from '../remote/sent.ts'
import { type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'

interface Shipment {
  /** Why the owner does not have them all, if it does not. */
  done: Promise<{ refusal?: Refusal }>
  stop: AbortController
  moving?: { id: string; size: number }
}

// The outbox may let only one letter to a peer leave at a time, so an attempt must not last as long as a file takes.
const ATTEMPT_MS = 3000
const SCREENING_PAUSE_MS = 250

/** Where bytes wait that are meant for a peer's space. No space can have such a name. */
export const outgoingTo = (id: string): Space => spaceNamed(`for ${id}`)

/** Deletes a content that was kept for sending, and lets go of its artifact. */
export async function dropSent(
  { artifacts }: Spaces,
  work: Work,
  space: string,
  place: string,
): Promise<void> {
  const { artifact } = (await work.get<SentContent>(place)) ?? {}
  if (artifact !== undefined) await artifacts.release(work, outgoingTo(space), artifact.digest)
  work.delete(place)
}

export class Shipper {
  readonly #spaces: Spaces
  readonly #shipments = new Map<number, Shipment>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  /** Gives the owner's refusal of the bytes, if any. While they are on their way it throws what may pass. */
  async ship(letter: Letter, sent: Sent, artifacts: BlobInfo[]): Promise<Refusal | undefined> {
    const { core, attachments } = this.#spaces
    const shipment = this.#shipments.get(sent.number) ?? this.#begin(letter, sent, artifacts)
    const outcome = await within(core.clock, ATTEMPT_MS, shipment.done)
    if (outcome === undefined) {
      if (shipment.moving === undefined)
        throw new Refusal('unavailable', `${sent.owner} has not answered yet`)
      const { bytes, error } = await attachments.progress(shipment.moving)
      const far = `${Math.floor((100 * bytes) / (shipment.moving.size || 1))}%`
      if (error !== undefined)
        throw new Refusal('unreachable', `the artifact is held up at ${far}: ${error.message}`)
      // The CLI goes on waiting for as long as it reads this.
      throw new Refusal('unavailable', `the artifact is on its way: ${far} has gone`)
    }
    this.#shipments.delete(sent.number)
    if (core.jobs.signal.aborted) throw new Refusal('unavailable', 'the node is stopping')
    if (outcome.refusal?.retryable) throw outcome.refusal
    return outcome.refusal
  }

  async progress(number: number): Promise<{ bytes: number; size: number } | undefined> {
    const moving = this.#shipments.get(number)?.moving
    return moving && { bytes: (await this.#spaces.attachments.progress(moving)).bytes, size: moving.size }
  }

  /** For a proposal that has ended. */
  stop(number: number): void {
    this.#shipments.get(number)?.stop.abort()
    this.#shipments.delete(number)
  }

  #begin(letter: Letter, sent: Sent, artifacts: BlobInfo[]): Shipment {
    const { core } = this.#spaces
    const shipment = { stop: new AbortController() } as Shipment
    const startedAtMs = core.clock.monotonic()
    const run = async (): Promise<void> => {
      for (const artifact of artifacts) await this.#send(shipment, sent, artifact)
    }
    shipment.done = run().then(
      () => ({}),
      (error: unknown) => (error instanceof Refusal ? { refusal: error } : Promise.reject(error as Error)),
    )
    this.#shipments.set(sent.number, shipment)
    core.jobs.run('artifacts', async () => {
      await shipment.done.catch(() => this.#shipments.delete(sent.number))
      if (core.clock.monotonic() - startedAtMs < ATTEMPT_MS || core.jobs.signal.aborted) return
      // Posting it again ends the outbox's pause.
      await core.transact(async (work) => {
        const now = await work.get<Sent>(sentKey(sent.number))
        if (now?.verdict === undefined && now?.proposal.id === sent.proposal.id)
          core.outbox.post(work, letter)
      })
    })
    return shipment
  }

  async #send(shipment: Shipment, { owner, proposal }: Sent, { digest, size }: BlobInfo): Promise<void> {
    const { core, attachments } = this.#spaces
    const { signal } = shipment.stop
    const path = core.blobs.pathOf(outgoingTo(proposal.space).sid, digest)
    let failure: unknown
    for (let again = true, isPushed = false; !signal.aborted && !core.jobs.signal.aborted; again = false) {
      const body = { grant: proposal.authority, digest, size, again }
      const answer = await callPeer(this.#spaces, owner, 'deposit', body, DepositAnswer)
      const { state, attachment_id: id, message_id: messageId } = answer
      if (state === 'stored') return
      if (state === 'screening') await sleep(core.clock, SCREENING_PAUSE_MS, signal)
      else if (isPushed) throw failure ?? new Refusal('unavailable', `${owner} still waits for the artifact`)
      else {
        shipment.moving = { id, size }
        // If the owner has ended it, asking again tells why.
        await attachments
          .push([{ id, digest, size, path }], { peer: owner, messageId }, signal)
          .catch((error: unknown) => (failure = error))
        isPushed = true
      }
    }
  }
}
