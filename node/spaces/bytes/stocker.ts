import { formatSize } from '../../../config/units.ts'
import type { Json } from '../../../did/json.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { AnyObject } from '../../../protocol/shape.ts'
import type { BlobInfo } from '../../core/blobs.ts'
import { pages } from '../../core/store/store.ts'
import type { Copy } from '../copies/copies.ts'
import { artifactIn } from '../install.ts'
import { type Revision, readRevision } from '../records.ts'
import { usingGrants } from '../remote/borrowed.ts'
import { callPeer, callUnder } from '../remote/call.ts'
import { contentPrefix, isRevisionKey, revisionKey, type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { listedKey, WANT_PREFIX, type Want, want, wantKey, wantPrefix } from './wants.ts'

interface Stock {
  space: Space
  /** The keys of the wants that are still to be tried, of those being fetched, and of those that were refused. */
  waiting: Set<string>
  moving: Map<string, AbortController>
  refused: Map<string, { refusal: Refusal; atMs: number }>
  isLoaded: boolean
}

export interface Stocking {
  waiting: number
  refused: number
  trouble: Refusal | undefined
}

const AT_ONCE = 4
const RETRY_MS = 3_600_000
const WAIT_MS = 86_400_000

/** Fetches the bytes of each copy's artifacts, behind its records, which a large file must not hold up. */
export class Stocker {
  readonly #spaces: Spaces
  readonly #stocks = new Map<string, Stock>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  start(): void {
    const { core, copies, grants } = this.#spaces
    core.store.watch(WANT_PREFIX, (key, value) => {
      const stock = this.#stocks.get(key.split('/')[1] as string)
      if (stock === undefined) return
      stock.refused.delete(key)
      if (value !== undefined) stock.waiting.add(key)
      else if (!stock.waiting.delete(key)) stock.moving.get(key)?.abort()
      // The store is still telling its watchers of this commit.
      queueMicrotask(() => this.#pump(stock))
    })
    const notice = (): void => {
      for (const [sid, stock] of this.#stocks) {
        if (this.#copyOf(stock) !== undefined) continue
        for (const aborter of stock.moving.values()) aborter.abort()
        if (stock.moving.size === 0) this.#stocks.delete(sid)
      }
      for (const { name, kind } of copies.table.all()) {
        if (kind !== 'erasing' && !this.#stocks.has(spaceNamed(name).sid)) this.#open(spaceNamed(name))
      }
    }
    copies.table.onChange(notice)
    notice()
    grants.onChange(({ role }) => role === 'held' && this.#stocks.forEach((stock) => this.#retry(stock, 0)))
    core.retention.add(async () => this.#stocks.forEach((stock) => this.#retry(stock, RETRY_MS)))
  }

  standing(name: string): Stocking {
    const stock = this.#stocks.get(spaceNamed(name).sid)
    if (stock === undefined) return { waiting: 0, refused: 0, trouble: undefined }
    const [first] = stock.refused.values()
    return {
      waiting: stock.waiting.size + stock.moving.size,
      refused: stock.refused.size,
      trouble: first?.refusal,
    }
  }

  /** How far the files are that are on their way just now. */
  async progress(
    name: string,
  ): Promise<{ bytes: number; size: number; error?: { code: string; message: string } | undefined }> {
    const { loans, attachments } = this.#spaces
    const prefix = wantPrefix(spaceNamed(name))
    const sum: Awaited<ReturnType<Stocker['progress']>> = { bytes: 0, size: 0 }
    for (const { file } of loans.table.all().filter(({ want }) => want?.startsWith(prefix))) {
      const { bytes, error } = await attachments.progress(file)
      Object.assign(sum, { bytes: sum.bytes + bytes, size: sum.size + file.size, error: sum.error ?? error })
    }
    return sum
  }

  /** For a handoff: resolves once all have come that the source can give, and otherwise throws why not. */
  async complete(name: string): Promise<void> {
    const stock = this.#stocks.get(spaceNamed(name).sid) as Stock
    await this.#load(stock)
    this.#retry(stock, 0)
    const isDone = (): boolean => stock.isLoaded && this.standing(name).waiting === 0
    if (!(await this.#spaces.follower.bell.until(isDone, WAIT_MS)))
      throw new Refusal('unavailable', 'artifacts are still on their way')
    const { trouble } = this.standing(name)
    if (trouble !== undefined) throw trouble
  }

  /** For a copy that is being erased: resolves once nothing more can enter it. */
  async halt(name: string): Promise<void> {
    const { sid } = spaceNamed(name)
    const isDone = (): boolean => (this.#stocks.get(sid)?.moving.size ?? 0) === 0
    if (!(await this.#spaces.follower.bell.until(isDone, WAIT_MS)))
      throw new Refusal('unavailable', 'the node is stopping')
    this.#stocks.delete(sid)
  }

  #copyOf({ space }: Stock): Copy | undefined {
    const copy = this.#spaces.copies.get(space.name)
    return copy?.kind === 'erasing' ? undefined : copy
  }

  #open(space: Space): void {
    const { core } = this.#spaces
    const stock: Stock = { space, waiting: new Set(), moving: new Map(), refused: new Map(), isLoaded: false }
    this.#stocks.set(space.sid, stock)
    core.jobs.run('artifacts', async () => {
      await core.jobs.persist(() => this.#list(stock))
      await this.#load(stock)
      stock.isLoaded = true
      this.#pump(stock)
    })
  }

  async #load({ space, moving, refused, waiting }: Stock): Promise<void> {
    for await (const page of pages(this.#spaces.core.store, { prefix: wantPrefix(space) }))
      for (const [key] of page) if (!moving.has(key) && !refused.has(key)) waiting.add(key)
  }

  async #list(stock: Stock): Promise<void> {
    const { store, transact } = this.#spaces.core
    const { space } = stock
    if ((await store.get(listedKey(space))) !== undefined) return
    let isEmpty = true
    for await (const page of pages(store, { prefix: contentPrefix(space) })) {
      isEmpty = false
      const lacking = page.filter(([key, text]) => isRevisionKey(key) && text.includes('"lacksBytes":true'))
      await transact(async (work) => {
        for (const [key] of lacking) {
          const revision = await work.get<Revision>(key)
          if (revision?.lacksBytes && revision.content !== undefined) want(work, space, revision)
        }
      })
    }
    if (isEmpty) return
    await transact(async (work) => {
      const copy = await this.#spaces.copies.read(work, space.name)
      if (copy !== undefined && copy.kind !== 'erasing') work.mark(listedKey(space))
    })
  }

  /** Bytes that did not match their digest are not fetched again soon, whatever else has changed. */
  #retry(stock: Stock, afterMs: number): void {
    const now = this.#spaces.core.clock.monotonic()
    for (const [key, { refusal, atMs }] of stock.refused) {
      if (now - atMs < (refusal.code === 'digest_mismatch' ? RETRY_MS : refusal.retryable ? 0 : afterMs))
        continue
      stock.refused.delete(key)
      stock.waiting.add(key)
    }
    this.#pump(stock)
  }

  #pump(stock: Stock): void {
    const { core, follower } = this.#spaces
    for (const key of stock.waiting) {
      if (stock.moving.size >= AT_ONCE || this.#copyOf(stock) === undefined || core.jobs.signal.aborted) break
      if (stock.moving.has(key)) continue
      const aborter = new AbortController()
      stock.waiting.delete(key)
      stock.moving.set(key, aborter)
      core.jobs.run('artifacts', async () => {
        await this.#fill(stock, key, aborter.signal).catch((error: unknown) => {
          if (aborter.signal.aborted || core.jobs.signal.aborted) return
          if (!(error instanceof Refusal))
            core.log.error('artifact.failed', { reason: (error as Error).stack ?? messageOf(error) })
          const refusal =
            error instanceof Refusal ? error : new Refusal('internal', 'this node failed; its log says why')
          stock.refused.set(key, { refusal, atMs: core.clock.monotonic() })
        })
        stock.moving.delete(key)
        this.#pump(stock)
      })
    }
    follower.bell.ring()
  }

  async #fill(stock: Stock, key: string, signal: AbortSignal): Promise<void> {
    const { core, loans, artifacts, attachments } = this.#spaces
    const { space } = stock
    const [copy, text] = [this.#copyOf(stock), await core.store.get(key)]
    if (copy === undefined || text === undefined) return
    const wanted = JSON.parse(text) as Want
    const artifact = artifactIn(
      wanted.key,
      (await readRevision(core.store, space, wanted.key, wanted.revision))?.content,
    )
    if (artifact === undefined) return core.transact((work) => work.delete(key))
    if (await this.#install(space, wanted, artifact, 0)) return
    const { replica } = core.settings.limits
    if (copy.bytes + artifact.size > replica) {
      const message = `with ${wanted.key}, the copy would have taken in more than ${formatSize(replica)} (limits.replica)`
      throw new Refusal('too_large', message, { hint: 'Raise the limit, and start the node again.' })
    }
    const origin = { owner: copy.owner, space: copy.id, want: key }
    try {
      const file = await loans.fetch(origin, artifact, () => this.#askTicket(stock, wanted), signal)
      // Until the revision holds them, any erasing in the space takes them.
      do await artifacts.keep(space, await core.blobs.adopt(attachments.pathOf(file), artifact))
      while (!(await this.#install(space, wanted, artifact, artifact.size)))
    } catch (error) {
      // What the source cannot give is no reason to leave a space without a writer.
      const isLost = error instanceof WireRefusal && ['gone', 'forgotten', 'unsupported'].includes(error.code)
      if (!isLost || this.#copyOf(stock)?.kind !== 'incoming') throw error
      await core.transact((work) => {
        work.delete(key)
        work.audit('artifact.missed', { space: space.name, peer: copy.owner, ...wanted, code: error.code })
      })
    } finally {
      await loans.giveBack(loans.nameOf(origin, artifact), core.jobs.signal.aborted)
      await artifacts.eraseReleased(space)
    }
  }

  /** A copy may become one that is being handed over, and a replica again, while a file is on its way. */
  #askTicket(stock: Stock, wanted: Want): Promise<Json> {
    const spaces = this.#spaces
    const copy = this.#copyOf(stock)
    if (copy === undefined) throw new Refusal('interrupted', 'the copy is being erased')
    const taking = copy.kind === 'incoming' ? spaces.handoffs.takings.get(copy.id) : undefined
    if (taking !== undefined)
      return callPeer(spaces, taking.peer, 'artifact', { ...wanted, handoff: taking.id }, AnyObject)
    return usingGrants(spaces, spaces.copies.borrowedFor(copy), 'export', (row) =>
      callUnder(spaces, row, 'artifact', wanted, AnyObject),
    )
  }

  /** Has the revision hold the bytes. Returns `false` if it still wants them, and the space does not have them. */
  #install(space: Space, wanted: Want, { digest }: BlobInfo, bytes: number): Promise<boolean> {
    const { queue, copies, artifacts } = this.#spaces
    return queue.runAlone(space, async ({ work, from }) => {
      const copy = await copies.read(work, space.name)
      const revision = await readRevision(from, space, wanted.key, wanted.revision)
      if (copy === undefined || copy.kind === 'erasing') return true
      if (revision?.lacksBytes) {
        if ((await artifacts.sizeOf(work, space, digest)) === undefined) return false
        await artifacts.hold(work, space, digest)
        work.put(revisionKey(space, wanted.key, wanted.revision), { ...revision, lacksBytes: undefined })
        copies.save(work, { ...copy, bytes: copy.bytes + bytes })
      }
      work.delete(wantKey(space, wanted))
      return true
    })
  }
}
