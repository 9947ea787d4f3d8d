import { setImmediate } from 'node:timers/promises'
import { digestOf } from '../../did/digest.ts'
import { isObject, type JsonObject } from '../../did/json.ts'
import { keyIdOf } from '../../did/proof.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Change } from '../../protocol/spaces/change.ts'
import { broken } from '../../protocol/spaces/recheck.ts'
import { recordDigest } from '../../protocol/spaces/record.ts'
import { Replay } from '../../protocol/spaces/replay.ts'
import { Signers } from '../../protocol/spaces/signers.ts'
import type { SpaceState } from '../../protocol/spaces/state.ts'
import type { Core } from '../core/core.ts'
import { pages, type Reader } from '../core/store/store.ts'
import { authorHere, isOwn } from './copies/author.ts'
import { readDocuments } from './documents.ts'
import { type Head, type Revision, readHead } from './records.ts'
import {
  commitKey,
  commitPrefix,
  contentPrefix,
  headKey,
  headPrefix,
  isRevisionKey,
  revisionKey,
  type Space,
  stateKey,
} from './space.ts'

export interface Soundness {
  space: string
  head: string
  commits: number
  keys: number
  revisions: number
  /** Revisions that were forgotten, are past the retention of history, or were not copied here. */
  erased: number
}

// About 10 ms of signatures.
const STRIDE = 50

function parse(text: string | undefined, what: string): JsonObject {
  try {
    const json: unknown = JSON.parse(text ?? '')
    if (isObject(json)) return json
  } catch {
    // Refused below.
  }
  throw broken(`${what} cannot be read`)
}

type Committed = Pick<Change, 'digest' | 'writer' | 'trust' | 'seq'>

/** Replays a stored lineage, and holds all that the store says of the space's records to it. */
export class StoreCheck {
  readonly #from: Reader
  readonly #space: Space
  readonly #signal: AbortSignal | undefined
  /** Each key's revisions, the first first. */
  readonly #committed = new Map<string, Committed[]>()

  #hasCopies = false

  constructor(snapshot: Reader, space: Space, signal: AbortSignal | undefined) {
    this.#from = snapshot
    this.#space = space
    this.#signal = signal
  }

  async run(core: Core): Promise<Soundness> {
    const replay = await this.#replay(core)
    const { id, head, seq } = await this.#checkState(replay.state)
    await this.#checkHeads(replay)
    const revisions = await this.#checkRevisions(replay)
    let made = 0
    for (const { revision, state } of replay.records.values())
      made += state === 'forgotten' ? revision - 1 : revision
    return {
      space: id,
      head,
      commits: seq + 1,
      keys: replay.records.size,
      revisions,
      erased: made - revisions,
    }
  }

  async *#entries(prefix: string): AsyncGenerator<[string, string]> {
    for await (const page of pages(this.#from, { prefix })) {
      for (const [at, entry] of page.entries()) {
        if (at % STRIDE === STRIDE - 1) await setImmediate()
        if (this.#signal?.aborted) throw new Refusal('interrupted', 'the check was called off')
        yield entry
      }
    }
  }

  async #replay(core: Core): Promise<Replay> {
    const replay = new Replay(new Signers(await readDocuments(this.#from, this.#space)))
    const ownKeys = new Set<string>()
    for await (const [storeKey, text] of this.#entries(commitPrefix(this.#space))) {
      const seq = (replay.state?.seq ?? -1) + 1
      if (storeKey !== commitKey(this.#space, seq)) throw broken(`commit ${seq} is missing`)
      const signed = parse(text, `commit ${seq}`)
      const changes = replay.add(signed)
      const isCopied = !isOwn(core, signed.issuer as string)
      for (const change of changes) {
        const { key, digest } = change
        const { writer, trust } = authorHere(core, change)
        if (!this.#committed.has(key)) this.#committed.set(key, [])
        this.#committed.get(key)?.push({ digest, writer, trust, seq })
      }
      this.#hasCopies ||= isCopied
      if (isCopied) continue
      // Whoever can edit the store can add a document to it, but no key to the keyring.
      const key = `${keyIdOf(signed)} ${replay.signedUnder?.digest}`
      if (ownKeys.size < ownKeys.add(key).size) await core.self.verifyPast(signed, `commit ${seq}`)
    }
    return replay
  }

  async #checkState(replayed: SpaceState | undefined): Promise<SpaceState> {
    const stored = parse(await this.#from.get(stateKey(this.#space)), "the space's state")
    if (replayed !== undefined && digestOf(stored) === digestOf(replayed)) return replayed
    throw broken(`the space's state is not what its ${(replayed?.seq ?? -1) + 1} commits lead to`)
  }

  async #checkHeads({ records }: Replay): Promise<void> {
    const missing = new Set(records.keys())
    for await (const [storeKey, text] of this.#entries(headPrefix(this.#space))) {
      const head = parse(text, `the entry ${storeKey}`) as unknown as Head
      const { key } = head
      if (!missing.delete(key) || storeKey !== headKey(this.#space, key))
        throw broken(`the record ${key} is in no commit`)
      const { revision, state } = records.get(key) ?? {}
      if (
        head.revision !== revision ||
        head.state !== state ||
        head.seq !== this.#committed.get(key)?.at(-1)?.seq
      )
        throw broken(`${key} does not stand as its commits leave it, ${state} at revision ${revision}`)
    }
    for (const key of missing) throw broken(`the record ${key} is missing`)
  }

  async #checkRevisions({ records }: Replay): Promise<number> {
    const latest = new Map<string, number>()
    let count = 0
    for await (const [storeKey, text] of this.#entries(contentPrefix(this.#space))) {
      if (!isRevisionKey(storeKey)) continue
      const stored = parse(text, `the entry ${storeKey}`) as unknown as Revision
      const { key, revision, salt = '', content } = stored
      const what = `revision ${revision} of ${key}`
      const committed = this.#committed.get(key)?.[revision - 1]
      if (committed === undefined || storeKey !== revisionKey(this.#space, key, revision))
        throw broken(`${what} is in no commit`)
      const now = records.get(key)
      if (now?.state === 'forgotten') throw broken(`${what} is still stored, though it was forgotten`)
      if ((content === undefined ? undefined : recordDigest(key, salt, content)) !== committed.digest)
        throw broken(`${what} is not what was committed`)
      const other = (['writer', 'trust', 'seq'] as const).find((field) => stored[field] !== committed[field])
      if (other !== undefined) throw broken(`${what} has another ${other} than its commit gives`)
      // Retention erases from the oldest on, so it leaves no gap.
      if ((latest.get(key) ?? revision - 1) !== revision - 1)
        throw broken(`revision ${revision - 1} of ${key} is missing`)
      if (revision === now?.revision && content?.consent === 'withdrawn') {
        const head = await readHead(this.#from, this.#space, key)
        if (!head?.isWithheld) throw broken(`${key} is not withheld, though its consent is withdrawn`)
      }
      latest.set(key, revision)
      count++
    }
    for (const [key, { revision, state }] of records) {
      if (state === 'forgotten' || latest.get(key) === revision) continue
      // What its writer withheld never came here.
      if (!(await readHead(this.#from, this.#space, key))?.isWithheld || !this.#hasCopies)
        throw broken(`revision ${revision} of ${key} is missing`)
    }
    return count
  }
}
