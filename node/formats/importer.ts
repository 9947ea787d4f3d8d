// One import. Its commits are bounded, and all lie in one write of the store, so a crash leaves all of them or none.
import { setImmediate as pause } from 'node:timers/promises'
import { Refusal } from '../../did/refusal.ts'
import { FORGET_REASONS } from '../../protocol/spaces/proposal.ts'
import { type Content, isGoverned, supersededIn } from '../../protocol/spaces/record.ts'
import type { Principal } from '../core/api/operation.ts'
import {
  type Author,
  artifactIn,
  foresee,
  type Put,
  readCandidate,
  readCurrent,
  readHead,
  refusalOf,
  requireCommit,
  type Spaces,
  type Step,
  type Turn,
} from '../spaces/index.ts'
import { keyIn, markOf, meaningOf, type Origin, standingOf } from './placing.ts'
import type { Imported, Incoming, Remark, Tombstone } from './wire.ts'

const PER_COMMIT = 500

export interface Order {
  principal: Principal
  author: Author
  origin: Origin
  lines: (Incoming | { tombstone: Tombstone })[]
  isDry: boolean
  signal: AbortSignal
  onProgress: (done: number) => void
}

const ACTIONS: Record<string, string> = {
  forgotten: 'If it is unrelated, and only has the same name or text, add it with "anp-node memory add".',
  too_large: 'Raise limits.record, or split it, and import again.',
}

export class Importer {
  readonly #spaces: Spaces
  readonly #turn: Turn
  readonly #order: Order
  readonly #result: Imported = {
    created: 0,
    revised: 0,
    unchanged: 0,
    refused: 0,
    forgotten: 0,
    review: [],
    remarks: [],
    wants: [],
  }
  /** The reviews that are open, by the key and meaning of what they hold. */
  readonly #waiting = new Map<string, string>()
  /** What the next commit holds. */
  readonly #batch = new Map<string, Step>()
  #mark = ''

  constructor(spaces: Spaces, turn: Turn, order: Order) {
    this.#spaces = spaces
    this.#turn = turn
    this.#order = order
  }

  async run(): Promise<Imported> {
    const { lines, principal, signal, onProgress } = this.#order
    const { proposer, reviews } = this.#spaces
    if (lines.length === 0) return this.#result
    await proposer.begin(this.#turn, principal)
    for await (const review of reviews.all(this.#turn.space)) {
      for (const { key } of review.changes) {
        const content = await readCandidate(this.#turn.from, review, key)
        if (content !== undefined) this.#waiting.set(`${key} ${meaningOf(content)}`, review.id)
      }
    }
    this.#mark = await markOf(
      this.#turn,
      lines.flatMap((one) => ('tombstone' in one ? [] : one)),
      this.#order.origin,
    )
    // First, so that no record of the same source gets past one.
    for (const [line, one] of lines.entries()) if ('tombstone' in one) await this.#bury(line, one.tombstone)
    await this.#flush()
    for (const [line, one] of lines.entries()) {
      if (!('tombstone' in one)) await this.#take(line, one)
      if (line % 100 !== 99) continue
      onProgress(line + 1)
      await pause()
      if (signal.aborted)
        throw new Refusal('unavailable', 'the import was stopped, and nothing of it was written')
    }
    await this.#flush()
    return this.#result
  }

  async #bury(line: number, { key, reason }: Tombstone): Promise<void> {
    const { from, space } = this.#turn
    const head = await readHead(from, space, key)
    if (head?.state === 'forgotten' || this.#batch.has(key)) return
    // Anyone can write a tombstone into a file, so one erases only what came from a file.
    if (
      head !== undefined &&
      (isGoverned(key) || (await readCurrent(from, space, key))?.trust !== 'imported')
    )
      return this.#remark(
        line,
        'refused',
        'its tombstone names a record that was written or approved here',
        `To erase that, run "anp-node memory forget ${key}".`,
      )
    this.#result.forgotten++
    await this.#add({
      op: 'forget',
      key,
      reason: FORGET_REASONS.find((one) => one === reason) ?? 'user_request',
    })
  }

  async #take(line: number, incoming: Incoming): Promise<void> {
    const { content, history = [], isRemoved } = incoming
    const key = await keyIn(this.#turn, incoming, this.#order.origin, this.#mark)
    if (this.#batch.has(key)) await this.#flush()
    const standing = await standingOf(this.#turn, key, incoming, this.#order.author.writer)
    if (standing.is === 'same') {
      this.#result.unchanged++
      return
    }
    if (standing.is === 'forgotten') return this.#refuse(line, 'forgotten', 'it has been forgotten here')
    if (standing.is === 'older')
      return this.#refuse(line, 'older', 'the space has a later revision of it', 'Nothing.')
    if (key !== incoming.key && standing.is === 'new')
      this.#remark(
        line,
        'degraded',
        'another source has something else of this name, so this one is kept beside it',
        'To revise that one instead, give its path as --origin.',
      )
    if (isRemoved && isGoverned(key))
      return this.#refuse(line, 'removed', 'it is a role or skill that its publisher has removed', 'Nothing.')
    let { revision } = standing
    const putOf = (one: Content): Put => ({
      op: 'put',
      key,
      content: one,
      ifRevision: revision,
      author: this.#order.author,
    })
    // The revisions of one record are each a commit, so the next can be judged on what the last has left.
    for (const earlier of standing.is === 'new' ? history : []) {
      const { refusal, missing, reasons } = await foresee(this.#spaces, this.#turn, putOf(earlier))
      if (refusal?.code === 'forgotten') return this.#refuse(line, 'forgotten', 'it has been forgotten here')
      if (missing !== undefined) this.#want(key, earlier)
      if (refusal ?? missing ?? reasons[0]) {
        if (missing === undefined || !this.#order.isDry)
          this.#remark(
            line,
            'degraded',
            'an earlier revision would be refused or need review, so it is left out',
            'Keep the pack if you need it.',
          )
      } else {
        await this.#add(putOf(earlier), true)
        revision++
      }
    }
    if (standing.is === 'new' || !isRemoved) {
      if (!(await this.#put(line, putOf(content), isRemoved))) return
      revision++
    }
    if (isRemoved) await this.#add({ op: 'remove', key, ifRevision: revision })
    this.#result[standing.is === 'new' ? 'created' : 'revised']++
  }

  /** Gives whether it goes in at once. */
  async #put(line: number, put: Put, isRemoved = false): Promise<boolean> {
    const { key, content } = put
    // These are judged against other records, which must then be in place.
    const isRelated = content.conflictKey !== undefined || supersededIn(content).length > 0
    if (isRelated) await this.#flush()
    const { refusal, missing, reasons } = await foresee(this.#spaces, this.#turn, put)
    const waiting = reasons.length === 0 ? undefined : this.#waiting.get(`${key} ${meaningOf(content)}`)
    if (refusal?.code === 'rate_limited' && waiting === undefined)
      throw new Refusal(
        'rate_limited',
        `nothing was imported: a record ${refusal.reason.replace(/^it /, '')}`,
        { hint: 'Decide on those, or raise the limit.' },
      )
    if (waiting !== undefined) {
      this.#result.unchanged++
      this.#remark(
        line,
        'degraded',
        'it still waits in review',
        `Decide with "anp-node review show ${waiting}".`,
      )
    } else if (refusal !== undefined) this.#refuse(line, refusal.code, refusal.reason.replace(key, 'it'))
    else if (missing !== undefined) {
      this.#want(key, content)
      if (this.#order.isDry) this.#result.created++
      else this.#refuse(line, missing.code, 'the source lacks its bytes')
    } else if (reasons.length === 0) {
      await this.#add(put, isRelated || isRemoved)
      return true
    } else if (isRemoved)
      this.#refuse(line, 'removed', 'its publisher has removed it, and it would need review', 'Nothing.')
    else {
      const outcome = await this.#spaces.proposer.propose(
        this.#turn,
        { principal: this.#order.principal },
        { steps: [put] },
      )
      if (outcome.review === undefined) throw refusalOf(outcome)
      const why = [...new Set(reasons.map(({ message }) => message))].join('; ')
      this.#result.review.push({ line, key, id: this.#order.isDry ? undefined : outcome.review, why })
    }
    return false
  }

  #want(key: string, content: Content): void {
    this.#result.wants.push(...[artifactIn(key, content)?.digest ?? []].flat())
  }

  async #add(step: Step & { key: string }, isLast = false): Promise<void> {
    this.#batch.set(step.key, step)
    if (isLast || this.#batch.size >= Math.min(PER_COMMIT, this.#spaces.core.settings.limits.operations))
      await this.#flush()
  }

  async #flush(): Promise<void> {
    const steps = [...this.#batch.values()]
    this.#batch.clear()
    if (steps.length > 0)
      requireCommit(
        await this.#spaces.proposer.propose(this.#turn, { principal: this.#order.principal }, { steps }),
      )
  }

  #refuse(
    line: number,
    code: string,
    reason: string,
    action = ACTIONS[code] ?? 'Mend it in the source, and import again.',
  ): void {
    this.#result.refused++
    this.#remark(line, code === 'secret_detected' ? 'secret_omitted' : 'refused', reason, action)
  }

  #remark(line: number, status: Remark['status'], reason: string, action: string): void {
    this.#result.remarks.push({ line, status, reason, action })
  }
}
