import type { z } from 'zod'
import { formatSize } from '../../../config/units.ts'
import { isObject, parseJson } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { readShape } from '../../../protocol/shape.ts'
import { type Change, changesOf } from '../../../protocol/spaces/change.ts'
import type { Commit } from '../../../protocol/spaces/commit.ts'
import { broken } from '../../../protocol/spaces/recheck.ts'
import type { SpaceState } from '../../../protocol/spaces/state.ts'
import { PartAnswer, SyncAnswer, type SyncBody, SyncMark } from '../../../protocol/spaces/wire.ts'
import { readJson } from '../../core/store/store.ts'
import { keepDocuments } from '../documents.ts'
import { finishErasing } from '../forget.ts'
import { readHead } from '../records.ts'
import { eraseSent } from '../remote/edits.ts'
import { sentContentPrefix } from '../remote/sent.ts'
import { pace } from '../search/pace.ts'
import { commitKey, newRow, type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { readState } from '../standing.ts'
import type { Turn } from '../turn.ts'
import { applyCommit, fill, type Verified } from './apply.ts'
import type { Copy } from './copies.ts'
import { Verifier } from './verifier.ts'

export type Cursor = Pick<SyncBody, 'from' | 'owed'>

/** Calls `anpnode.space.sync` under a grant or a handoff. */
export type Ask = <Answer extends z.ZodType>(
  body: Partial<SyncBody>,
  shape: Answer,
) => Promise<z.output<Answer>>

interface Fetched extends Omit<SyncAnswer, 'mark'> {
  cursor: Cursor
  mark: SyncMark
}

/** A second pass over a whole lineage, for the revisions that a replica goes without. */
export interface History {
  cursor: Cursor
  save(turn: Turn, cursor: Cursor): Promise<void>
}

const MAX_COMMIT_BYTES = 64 * 2 ** 20

const nextOf = ({ mark, owed }: Fetched): Cursor => ({ from: mark.seq + 1, owed })
const isLast = ({ mark, owed }: Fetched): boolean => mark.seq >= mark.latest && owed === undefined

/** Brings one copy up to its owner's head, a page at a time, each whole or not at all. */
export class Puller {
  /** The owner's last commit, as last heard. */
  latest: number | undefined
  readonly #spaces: Spaces
  readonly #space: Space
  #verifier: Verifier | undefined

  constructor(spaces: Spaces, name: string) {
    this.#spaces = spaces
    this.#space = spaceNamed(name)
  }

  /** Returns whether anything came. */
  async pull(
    copy: Copy,
    ask: Ask,
    { waitMs, history }: { waitMs?: number; history?: History } = {},
  ): Promise<boolean> {
    const { core } = this.#spaces
    const state = await readState(core.store, this.#space)
    const cursor = history?.cursor ?? { from: (state?.seq ?? -1) + 1, owed: copy.owed }
    const more = { history: history !== undefined || undefined }
    let coming = this.#fetch(copy, ask, cursor, { ...more, wait_ms: waitMs?.toString() })
    let mustPurge = false
    try {
      for (let pages = 0; ; pages++) {
        const page = await coming
        this.latest = page.mark.latest
        const isEmpty = page.commits.length + page.records.length === 0 && history === undefined
        if (isEmpty && pages === 0 && cursor.owed === undefined && copy.isWhole) {
          this.#checkEnd(copy, state, page.mark)
          return false
        }
        // The next page travels while this one is checked.
        if (!isLast(page)) (coming = this.#fetch(copy, ask, nextOf(page), more)).catch(() => {})
        mustPurge = (await this.#take(copy, page, history)) || mustPurge
        if (isLast(page)) return true
      }
    } catch (error) {
      this.#verifier = undefined
      throw error
    } finally {
      if (mustPurge) await finishErasing(this.#spaces, this.#space)
    }
  }

  async #fetch({ owner, id }: Copy, ask: Ask, cursor: Cursor, more: Partial<SyncBody>): Promise<Fetched> {
    const { documents, lineage, settings } = this.#spaces.core
    const answer = await ask({ ...cursor, ...more }, SyncAnswer)
    const { proof: _, ...unsigned } = answer.mark
    const mark = readShape(SyncMark, unsigned, 'the mark of a page')
    const did = lineage.latest(owner)
    await documents.check(did, (document) => document.verify(answer.mark, 'the mark of a page'))
    if (mark.issuer !== did || mark.space !== id)
      throw broken('the mark of a page is of another writer or space')
    const page = { ...answer, mark, cursor }
    const isStuck =
      mark.seq + 1 === cursor.from &&
      (answer.owed ?? Number.POSITIVE_INFINITY) <= (cursor.owed ?? Number.POSITIVE_INFINITY)
    if (isStuck && !isLast(page)) throw broken('a page brought nothing, and says that there is more')
    if (answer.long === undefined) return page
    if (answer.long > MAX_COMMIT_BYTES)
      throw new Refusal('too_large', `commit ${cursor.from} is larger than ${formatSize(MAX_COMMIT_BYTES)}`)
    const parts: Buffer[] = []
    for (let offset = 0; offset < answer.long; offset += (parts.at(-1) as Buffer).length)
      parts.push(Buffer.from((await ask({ from: cursor.from, offset }, PartAnswer)).part, 'base64'))
    const long = parseJson(Buffer.concat(parts), settings.limits.depth)
    return { ...page, commits: [isObject(long) ? long : {}, ...page.commits] }
  }

  /** Returns whether content was erased that must leave the files now. */
  async #take(known: Copy, page: Fetched, history: History | undefined): Promise<boolean> {
    const { core, queue, copies, table } = this.#spaces
    core.intake.check()
    const verifier = (this.#verifier ??= await Verifier.open(core, this.#space))
    const documents = verifier.take(page.documents)
    const verified = await verifier.check(history ? [] : page.commits, page.cursor.from)
    return queue.runAlone(this.#space, async (turn) => {
      const { work } = turn
      const copy = await copies.read(work, known.name)
      if (copy === undefined || copy.kind === 'erasing')
        throw new Refusal('unavailable', 'the copy is being erased')
      const [first] = verified
      if (first !== undefined && turn.state !== undefined && first.commit.parent !== turn.state.head)
        throw forked(
          copy,
          `its commit ${first.commit.seq} follows ${first.commit.parent}, not ${turn.state.head}`,
        )
      if (turn.row === undefined)
        work.put(table.keyOf(copy.name), (turn.row = newRow(core, work, this.#space)))
      const { bytes, mustPurge } = await this.#install(turn, copy, page, verified, history !== undefined)
      const total = copy.bytes + bytes + (await keepDocuments(turn, page.cursor.from, documents))
      if (total > core.settings.limits.replica) {
        const limit = formatSize(core.settings.limits.replica)
        throw new Refusal('too_large', `the copy has taken in ${limit} (limits.replica)`)
      }
      if (history !== undefined) await history.save(turn, nextOf(page))
      else this.#checkEnd(copy, turn.state, page.mark)
      const owed = history === undefined ? page.owed : copy.owed
      copies.save(work, {
        ...copy,
        bytes: total,
        owed,
        isWhole: copy.isWhole || isLast(page),
        fault: undefined,
      })
      return mustPurge
    })
  }

  async #install(
    turn: Turn,
    { id }: Copy,
    { records }: Fetched,
    verified: Verified[],
    isHistory: boolean,
  ): Promise<{ bytes: number; mustPurge: boolean }> {
    const spaces = this.#spaces
    const { signers } = this.#verifier as Verifier
    const bySeq = new Map<number, Map<string, Change>>()
    const byKey = (changes: Change[]): Map<string, Change> => new Map(changes.map((one) => [one.key, one]))
    let bytes = 0
    for (const one of verified) {
      const applied = await applyCommit(spaces, turn, one, signers)
      bySeq.set(one.commit.seq, byKey(applied.changes))
      bytes += applied.bytes
      await pace()
    }
    const changes = [...bySeq.values()].flatMap((some) => [...some.values()])
    for (const record of records) {
      const { seq, key, revision } = record
      if (!bySeq.has(seq)) {
        const commit = await readJson<Commit>(turn.from, commitKey(turn.space, seq))
        bySeq.set(seq, byKey(commit === undefined ? [] : changesOf(commit, '')))
      }
      const change = bySeq.get(seq)?.get(key)
      bytes += await fill(spaces, turn, record, change?.revision === revision ? change : undefined, isHistory)
      await pace()
    }

    const forgotten = changes.filter(({ op }) => op === 'forget').map(({ key }) => key)
    if (forgotten.length > 0) {
      await spaces.reviews.dropNaming(turn, forgotten)
      const hasSent = (await spaces.core.store.scan({ prefix: sentContentPrefix(id), limit: 1 })).length > 0
      if (hasSent) await eraseSent(spaces, turn.work, id, forgotten)
    }
    // What was merely replaced can wait for the next sweep, but not what has been forgotten or withheld.
    let mustPurge = forgotten.length > 0
    for (const { key } of turn.purges.size === 0 ? [] : changes)
      mustPurge ||= (await readHead(turn.from, turn.space, key))?.isWithheld === true
    return { bytes, mustPurge }
  }

  /** The mark vouches for all up to its head, under a key that is current. */
  #checkEnd(copy: Copy, state: SpaceState | undefined, { seq, head, latest }: SyncMark): void {
    if (state === undefined || state.id !== copy.id) throw broken('the commits are not those of the space')
    if (seq < state.seq) throw forked(copy, `it now ends at commit ${seq}, and had reached ${state.seq}`)
    if (seq > state.seq) throw broken(`a page lacks commit ${state.seq + 1}`)
    if (head !== state.head) throw forked(copy, `its commit ${seq} is now ${head}, and was ${state.head}`)
    const writer = state.writer ?? state.handoff?.source ?? ''
    if (
      seq >= latest &&
      !this.#spaces.core.lineage.same(writer, copy.owner) &&
      !this.#verifier?.signers.leadsTo(writer, copy.owner)
    )
      throw broken(`the writer of the space is ${writer}, not ${copy.owner}`)
  }
}

function forked({ name, owner, theirName }: Copy, how: string): Refusal {
  return new Refusal('forked', `the lineage of ${theirName} at ${owner} has forked: ${how}`, {
    hint: `Its owner has rewritten it, or gone back to a backup. To take its new line, run "anp-node space remove ${name}" and follow it again.`,
  })
}
