// Reads the bytes of an artifact in a peer's space: from this node's copy if that has them, or else from the owner.
import { z } from 'zod'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { AnyObject, Digest } from '../../../protocol/shape.ts'
import type { Download } from '../../core/api/bytes.ts'
import type { BlobInfo } from '../../core/blobs.ts'
import { Work } from '../../core/work.ts'
import { within } from '../../core/world.ts'
import { findLender } from '../grants/held.ts'
import { artifactIn } from '../install.ts'
import { type Borrowed, findOneBorrowed, mayDo, usingGrants, whyNot } from '../remote/borrowed.ts'
import { callUnder } from '../remote/call.ts'
import { copyOf, type From, getPeer } from '../remote/reader.ts'
import type { Space } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Loan } from './loans.ts'

export const Fetching = z.object({
  key: z.string(),
  space: z.string().describe("The peer's name for it"),
  digest: Digest,
  size: z.number(),
  bytes: z.number().describe('How many have come'),
  state: z.enum(['fetching', 'here']),
  error: z.object({ code: z.string(), message: z.string() }).optional().describe('What holds it up just now'),
})
export type Fetching = z.output<typeof Fetching>

interface Found extends BlobInfo {
  source: Borrowed
  key: string
  revision: number
  /** The copy that has the bytes. */
  copy: Space | undefined
}

export class ArtifactReader {
  readonly #spaces: Spaces
  /** Fetches that go on between the calls that ask how far they are. */
  readonly #running = new Map<string, { found: Found; done: Promise<true> }>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  async fetch(from: From, key: string, waitMs: number): Promise<Fetching> {
    const spaces = this.#spaces
    const { core, loans, attachments } = spaces
    const lender = await findLender(spaces, from.principal, from.from)
    const id = JSON.stringify([lender.did, from.space, key, from.principal.name])
    let running = this.#running.get(id)
    // Asking the owner at each call would fill its log.
    if (running === undefined || !mayFetch(spaces, { ...running.found.source, lender })) {
      const found = await this.#find(from, key)
      running = { found, done: found.copy === undefined ? this.#bring(found) : Promise.resolve(true) }
      const { done } = running
      this.#running.set(id, running)
      core.jobs.run('artifacts', () => done.finally(() => this.#running.delete(id)))
    }
    const { source, digest, size } = running.found
    const view = { key, space: source.name, digest, size }
    if (await within(core.clock, waitMs, running.done)) return { ...view, bytes: size, state: 'here' }
    const file = loans.table.get(loans.nameOf(originOf(source), view))?.file
    const { bytes = 0, error } = file === undefined ? {} : await attachments.progress(file)
    return { ...view, bytes, state: 'fetching', error }
  }

  /** The owner is asked even for bytes that have come already, so that a revocation holds at once. */
  async download(from: From, key: string, digest: string): Promise<Download> {
    const { loans, attachments, artifacts } = this.#spaces
    const found = await this.#find(from, key)
    if (found.digest !== digest)
      throw new Refusal('stale', `${key} now names other bytes`, { hint: 'Read the record again.' })
    if (found.copy !== undefined) return artifacts.download(found.copy, digest)
    await this.#bring(found)
    const name = loans.nameOf(originOf(found.source), found)
    const borrow = (): Promise<Loan['file']> => this.#borrow(found)
    async function* chunks(): AsyncGenerator<Uint8Array> {
      let isKept = true
      try {
        yield* (await attachments.read(await borrow())).chunks
        isKept = false
      } catch (error) {
        isKept = false
        throw error
      } finally {
        await loans.giveBack(name, isKept)
      }
    }
    return { size: found.size, chunks: chunks() }
  }

  async #find(from: From, key: string): Promise<Found> {
    const spaces = this.#spaces
    const { core, artifacts } = spaces
    const { record, source: where } = await getPeer(spaces, from, key)
    const artifact = artifactIn(key, record.content)
    if (artifact === undefined)
      throw new Refusal('invalid_input', `${key} is not an artifact`, {
        hint: 'Read it with "anp-node state get".',
      })
    const lender = await findLender(spaces, from.principal, from.from)
    const source = await findOneBorrowed(spaces, lender, where.name, 'read')
    const copy = copyOf(spaces, source)
    const isInCopy =
      copy &&
      (await artifacts.sizeOf(new Work(core.store, core.clock.now()), copy, artifact.digest)) ===
        artifact.size
    return { ...artifact, source, key, revision: record.revision, copy: isInCopy ? copy : undefined }
  }

  /** What has come is kept for the download, or to resume from once the node is started again. */
  async #bring(found: Found): Promise<true> {
    const { core, loans } = this.#spaces
    let isHere = false
    try {
      await this.#borrow(found)
      return (isHere = true)
    } finally {
      await loans.giveBack(loans.nameOf(originOf(found.source), found), isHere || core.jobs.signal.aborted)
    }
  }

  #borrow(found: Found): Promise<Loan['file']> {
    const spaces = this.#spaces
    const { source, key, revision } = found
    const ask = (): Promise<Json> =>
      usingGrants(spaces, source, mayDo(spaces, source, 'export') ? 'export' : 'read', (row) =>
        callUnder(spaces, row, 'artifact', { key, revision }, AnyObject),
      )
    return spaces.loans.fetch(originOf(source), found, ask).catch((error: unknown) => {
      // The end of the grant erases what had come, which is all that the transfer knows.
      throw mayFetch(spaces, source) ? error : whyNot(spaces, source, 'read')
    })
  }
}

const originOf = ({ lender, id }: Borrowed): Pick<Loan, 'owner' | 'space'> => ({
  owner: lender.did,
  space: id,
})

function mayFetch(spaces: Spaces, source: Borrowed): boolean {
  return mayDo(spaces, source, 'read') || mayDo(spaces, source, 'export')
}
