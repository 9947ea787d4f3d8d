import { Refusal } from '../../../did/refusal.ts'
import { Bell } from '../../core/bell.ts'
import { Table } from '../../core/store/table.ts'
import type { Work } from '../../core/work.ts'
import type { Cursor } from '../copies/pull.ts'
import type { Spaces } from '../spaces.ts'

interface Common {
  id: string
  /** The space's id, and its name here. */
  space: string
  name: string
  peer: string
}

/** At the writer that gives a space up. The latest for each space stays, to say how it ended. */
export interface Giving extends Common {
  side: 'source'
  step: 'offered' | 'copying' | 'fenced' | 'done' | 'declined' | 'refused' | 'canceled'
  theirName?: string | undefined
  refusal?: { code: string; message: string } | undefined
}

/** At the node that takes it. It stays until the source has heard the end, so that no late offer starts it again. */
export interface Taking extends Common {
  side: 'target'
  isDeclined?: true | undefined
  /** Set once it has the fence and the fingerprints. */
  history?: Cursor | undefined
  /** The commit that ended it. */
  seq?: number | undefined
}

export const isOpen = (row: Giving | undefined): row is Giving =>
  row?.step === 'offered' || row?.step === 'copying' || row?.step === 'fenced'

export const streamOf = ({ side, id }: Giving | Taking): string => `handoff-${side}-${id}`

export class Handoffs {
  readonly givings = new Table<Giving>('handoff-source/')
  readonly takings = new Table<Taking>('handoff-target/')
  readonly bell: Bell
  readonly #spaces: Spaces

  constructor(spaces: Spaces) {
    this.#spaces = spaces
    this.bell = new Bell(spaces.core)
    this.givings.onChange((row) => {
      if (isOpen(row)) spaces.peers.trust(row.peer)
      this.bell.ring()
    })
    const isParty = (did: string): boolean =>
      this.givings.some((row) => row.peer === did && isOpen(row)) ||
      this.takings.some(({ peer }) => peer === did)
    spaces.core.acquaintances.push((did) => (isParty(did) ? 'named' : undefined))
  }

  readGiving(work: Work, name: string): Promise<Giving | undefined> {
    return work.get<Giving>(this.givings.keyOf(name))
  }

  readTaking(work: Work, space: string): Promise<Taking | undefined> {
    return work.get<Taking>(this.takings.keyOf(space))
  }

  save(work: Work, row: Giving | Taking): void {
    work.put(row.side === 'source' ? this.givings.keyOf(row.name) : this.takings.keyOf(row.space), row)
  }

  /** What holds its offer up. */
  troubleOf(row: Giving): Refusal | undefined {
    return this.#spaces.core.outbox.trouble(streamOf(row))
  }

  /** Whether it has ended here, and the outbox has given up telling the source. */
  isUnheard(row: Taking): boolean {
    return row.seq !== undefined && !this.#spaces.core.outbox.holds(streamOf(row))
  }

  /**
   * Lets go of a declined handoff whose source does not answer, unless a decline is still on its way there: that
   * could arrive after a new offer had been taken, and make two writers.
   */
  async abandon(work: Work, space: string): Promise<boolean> {
    const row = await this.readTaking(work, space)
    if (row?.isDeclined === undefined || (row.seq !== undefined && !this.isUnheard(row))) return false
    work.delete(this.takings.keyOf(space))
    return true
  }

  /** Moves a handoff on, and tells of that. */
  advance(work: Work, row: Giving, step: Giving['step'], more: Partial<Giving> = {}, by?: string): void {
    this.save(work, { ...row, ...more, step })
    work.audit(`handoff.${step}`, {
      space: row.name,
      peer: row.peer,
      handoff: row.id,
      code: more.refusal?.code,
      by,
    })
    work.event('handoff.changed', { space: row.name, state: step })
  }

  /** Read through `work`, so that a cancel comes wholly before or after what it allows. */
  async requireOffered(work: Work, caller: string, id: string): Promise<Giving> {
    const { core, peers } = this.#spaces
    const known = this.givings.all().find((one) => one.id === id)
    const row = known && (await this.readGiving(work, known.name))
    if (!isOpen(row) || row.id !== id || !core.lineage.same(row.peer, caller))
      throw new Refusal('not_found', 'no such handoff is open to the caller')
    // Not `not_found`, which the target would take to mean that it is over.
    if (peers.isBlocked(caller)) throw new Refusal('forbidden', `this node takes nothing from ${caller}`)
    return row
  }
}
