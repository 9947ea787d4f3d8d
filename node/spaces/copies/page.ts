// The owner's side of a sync. Commits and records leave as the text in which they are stored.
import { digestOf } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { addProof, keyIdOf, type Signed } from '../../../did/proof.ts'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import type { Commit } from '../../../protocol/spaces/commit.ts'
import type { SpaceState } from '../../../protocol/spaces/state.ts'
import type { SyncBody, SyncMark } from '../../../protocol/spaces/wire.ts'
import type { Core } from '../../core/core.ts'
import { type Entry, each, pages, sortable } from '../../core/store/store.ts'
import { readOwnDocuments } from '../../identity/index.ts'
import { documentPrefix, ownDocumentsFor } from '../documents.ts'
import { readHead } from '../records.ts'
import { noRoom, roomFor } from '../room.ts'
import { commitKey, commitPrefix, orderPrefix, revisionKey, type Space } from '../space.ts'

// A page of a history that has mostly been erased ends here, however little it holds.
const MAX_COMMITS = 5000

export class Page {
  readonly commits: string[] = []
  readonly records: string[] = []
  /** The last commit that it covers. */
  last: Signed<Commit> | undefined
  readonly #core: Core
  readonly #space: Space
  readonly #state: SpaceState
  readonly #asked: SyncBody
  readonly #room: number
  readonly #documents = new Set<string>()
  readonly #keyIds = new Set<string>()
  /** The commit that last wrote each key, for most live records of the commits at hand. */
  #current = new Map<string, string>()
  #own: JsonObject[] | undefined
  #bytes = 0
  #owed: number | undefined
  #long: number | undefined

  constructor(core: Core, space: Space, state: SpaceState, asked: SyncBody) {
    this.#core = core
    this.#space = space
    this.#state = state
    this.#asked = asked
    this.#room = roomFor(core, asked.max_bytes)
  }

  async fill(): Promise<void> {
    const { store } = this.#core
    const { from, owed, history } = this.#asked
    const space = this.#space
    const first = owed === undefined ? from : from - 1
    if (first > this.#state.seq) return
    const after = first <= 0 ? undefined : commitKey(space, first - 1)
    const before = commitKey(space, Math.min(this.#state.seq + 1, first + MAX_COMMITS))
    const prefix = documentPrefix(space)
    const kept = each(store, { prefix, after: prefix + sortable(from) })
    let waiting = history ? undefined : (await kept.next()).value
    for await (const page of pages(store, { prefix: commitPrefix(space), after, before })) {
      await this.#readCurrent(page)
      for (const [, text] of page) {
        const commit = JSON.parse(text) as Signed<Commit>
        const isOwed = commit.seq < from
        if (!isOwed && !history) {
          const keyId = keyIdOf(commit as unknown as JsonObject)
          const documents = this.#keyIds.has(keyId) ? [] : await this.#ownFor(keyId)
          for (
            ;
            waiting && waiting[0] < prefix + sortable(commit.seq + 1);
            waiting = (await kept.next()).value
          )
            documents.push(waiting[1])
          if (!this.#addCommit(text, documents)) return
        }
        this.last = commit
        if (!(await this.#addRecords(commit, isOwed ? (owed as number) : 0))) return
      }
    }
  }

  async toText(): Promise<string> {
    const { self, clock } = this.#core
    const { id, seq: latest } = this.#state
    const { proof: _, ...last } = this.last ?? {}
    const [seq, head] = this.last === undefined ? [latest, this.#state.head] : [this.last.seq, digestOf(last)]
    const at = timestamp(clock.now())
    const mark: SyncMark = {
      type: 'SyncMark',
      version: '1',
      issuer: self.did,
      space: id,
      seq,
      head,
      latest,
      at,
    }
    const rest = { mark: await addProof(mark, self.signer, clock.now()), owed: this.#owed, long: this.#long }
    const lists = `"documents":[${[...this.#documents].join()}],"commits":[${this.commits.join()}]`
    return `${JSON.stringify(rest).slice(0, -1)},${lists},"records":[${this.records.join()}]}`
  }

  /** One read in order costs far less than a read of each record's head. */
  async #readCurrent(commits: Entry[]): Promise<void> {
    const prefix = orderPrefix(this.#space)
    const after = prefix + (commits[0] as Entry)[0].slice(commitPrefix(this.#space).length)
    const listed = await this.#core.store.scan({ prefix, after, limit: commits.length })
    this.#current = new Map(
      listed.map(([place, key]) => [key, place.slice(prefix.length, place.lastIndexOf('/'))]),
    )
  }

  /** Judged as the record stands now, so that nothing which has since been forgotten or withheld leaves. */
  async #shareable(key: string, revision: number, seq: number): Promise<string | undefined> {
    const { store } = this.#core
    const place = revisionKey(this.#space, key, revision)
    if (this.#current.get(key) === sortable(seq)) {
      const text = await store.get(place)
      if (!text?.includes('"consent":"withdrawn"')) return text
    }
    const head = await readHead(store, this.#space, key)
    if (head === undefined || head.state === 'forgotten' || head.isWithheld) return undefined
    return head.revision === revision || this.#asked.history ? store.get(place) : undefined
  }

  async #ownFor(keyId: string): Promise<string[]> {
    this.#keyIds.add(keyId)
    this.#own ??= await readOwnDocuments(this.#core.store)
    return ownDocumentsFor(this.#own, new Set([keyId]))
      .map((document) => JSON.stringify(document))
      .filter((text) => !this.#documents.has(text))
  }

  /** A commit that fits in no page is left for the follower to fetch in parts. */
  #addCommit(text: string, documents: string[]): boolean {
    const size = Buffer.byteLength(text) + 1
    const extra = documents.reduce((sum, one) => sum + Buffer.byteLength(one) + 1, 0)
    const fits = this.#bytes + size + extra <= this.#room
    if (!fits && this.last !== undefined) return false
    for (const document of documents) this.#documents.add(document)
    this.#bytes += extra + (fits ? size : 0)
    if (fits) this.commits.push(text)
    else this.#long = size - 1
    return true
  }

  async #addRecords({ proposal, revisions, seq }: Commit, first: number): Promise<boolean> {
    const keys = proposal.operations.flatMap((one) => ('key' in one ? one.key : []))
    for (let at = first; at < keys.length; at++) {
      const [key, revision] = [keys[at] as string, revisions[at] as number]
      const text = await this.#shareable(key, revision, seq)
      if (text === undefined) continue
      const size = Buffer.byteLength(text) + 1
      if (this.#bytes + size > this.#room) {
        if (this.#bytes === 0 && seq < this.#asked.from) throw noRoom(`the record ${key}`, this.#room)
        this.#owed = at
        return false
      }
      this.#bytes += size
      this.records.push(text)
    }
    return true
  }
}

/** Some of the bytes of a long commit. */
export async function readPart(
  core: Core,
  space: Space,
  { from, offset = 0, max_bytes }: SyncBody,
): Promise<string> {
  const bytes = Buffer.from((await core.store.get(commitKey(space, from))) ?? '')
  if (offset >= bytes.length) throw new Refusal('invalid_input', `commit ${from} has no byte ${offset}`)
  return bytes.toString('base64', offset, offset + Math.floor(roomFor(core, max_bytes) * 0.75))
}
