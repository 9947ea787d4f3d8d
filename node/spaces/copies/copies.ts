import { parseHostedDid } from '../../../did/did.ts'
import { Refusal, type RefusalCode } from '../../../did/refusal.ts'
import { coversSpace, SpaceName } from '../../../protocol/spaces/name.ts'
import { Table } from '../../core/store/table.ts'
import type { Work } from '../../core/work.ts'
import { type Borrowed, mayDo, whyNot } from '../remote/borrowed.ts'
import { DEFAULT_SPACE, type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { isWrittenHere, readState, writerOfSpace } from '../standing.ts'
import type { Source } from '../view.ts'

/** A space of another's that is being copied here, or erased again. It holds its name from before its first commit. */
export interface Copy {
  name: string
  id: string
  owner: string
  theirName: string
  /** An `incoming` one is being handed to this node. */
  kind: 'replica' | 'incoming' | 'erasing'
  /** What an incoming one was before, and is again if the handoff comes to nothing. */
  was?: 'replica' | 'former' | undefined
  /** Whether it has once had all that its owner had. */
  isWhole: boolean
  /** Of its last commit, the first change whose record has yet to come. */
  owed?: number | undefined
  /** All that it has taken in. */
  bytes: number
  /** Why it takes no more from its owner, or why it is being erased. */
  fault?: { code: RefusalCode; message: string } | undefined
}

export type Origin = Pick<Copy, 'id' | 'owner' | 'theirName'>

export class Copies {
  readonly table = new Table<Copy>('space-copy/')
  readonly #spaces: Spaces

  constructor(spaces: Spaces) {
    this.#spaces = spaces
  }

  get(name: string): Copy | undefined {
    return this.table.get(name)
  }

  of(owner: string, id: string): Copy | undefined {
    const { lineage } = this.#spaces.core
    return this.table.all().find((copy) => copy.id === id && lineage.same(copy.owner, owner))
  }

  read(work: Work, name: string): Promise<Copy | undefined> {
    return work.get<Copy>(this.table.keyOf(name))
  }

  save(work: Work, copy: Copy): void {
    work.put(this.table.keyOf(copy.name), copy)
  }

  /** The copy's source, with every grant that this node holds there. */
  borrowedFor({ id, owner, theirName: name }: Copy): Borrowed {
    const { core, grants } = this.#spaces
    const did = core.lineage.latest(owner)
    return { id, name, lender: { did, isByTask: false, held: () => grants.with(did, 'held') } }
  }

  /** How the records of a space that is here are shown. */
  sourceOf({ name }: Space): Source {
    const owner = this.get(name)?.owner
    return { name, from: owner && this.#spaces.core.lineage.latest(owner) }
  }

  checkKept(name: string): void {
    const { kind, fault } = this.get(name) ?? {}
    if (kind === 'erasing')
      throw new Refusal(fault?.code ?? 'not_found', `${name} is being erased: ${fault?.message}`)
  }

  /** A replica is closed from the moment that its grant ends, however long erasing it takes. */
  checkOpen(name: string): void {
    this.checkKept(name)
    const copy = this.get(name)
    if (copy?.kind !== 'replica') return
    const source = this.borrowedFor(copy)
    if (!mayDo(this.#spaces, source, 'export')) throw whyNot(this.#spaces, source, 'export')
  }

  async checkFree(work: Work, { name }: Space): Promise<void> {
    const copy = await this.read(work, name)
    if (copy !== undefined)
      throw new Refusal('fenced', `${name} is the name of a copy of a space of ${copy.owner}`)
  }

  /** The copy into which an owner's space goes: the one that there is, what this node kept as its writer, or a new one. */
  async place(work: Work, origin: Origin, kind: 'replica' | 'incoming', wanted?: string): Promise<Copy> {
    const { core, table } = this.#spaces
    const known = this.of(origin.owner, origin.id)
    const existing = known && (await this.read(work, known.name))
    if (existing?.kind === 'erasing')
      throw new Refusal('unavailable', 'the last copy of that space is still being erased', {
        retryAfterMs: 1000,
      })
    if (existing !== undefined) return existing
    for (const { name } of table.all()) {
      const state = await readState(core.store, spaceNamed(name))
      if (state?.id !== origin.id || this.get(name) !== undefined) continue
      if (isWrittenHere(core, state)) throw new Refusal('conflict', 'this node writes that space itself')
      // Its handoff is not over, and a second copy could be made the writer while this one is given back.
      if (state.writer === null)
        throw new Refusal('unavailable', 'this node has yet to hear how its handoff of that space ended')
      if (core.lineage.same(writerOfSpace(state), origin.owner))
        return { ...origin, name, kind, was: 'former', isWhole: true, bytes: 0 }
    }
    return { ...origin, name: await this.#chooseName(work, origin, wanted), kind, isWhole: false, bytes: 0 }
  }

  /** The owner's own name for it, unless that would put a peer's records where an agent expects its own. */
  async #chooseName(
    work: Work,
    { id, owner, theirName }: Origin,
    wanted: string | undefined,
  ): Promise<string> {
    const { core, table, peers } = this.#spaces
    const isFree = async (name: string): Promise<boolean> =>
      (await work.getText(table.keyOf(name))) === undefined && (await this.read(work, name)) === undefined
    const isExpected = (name: string): boolean =>
      name === DEFAULT_SPACE ||
      core.api.tokens.list().some(({ spaces = [] }) => spaces.some((pattern) => coversSpace(pattern, name)))
    const label = peers.nameOf(owner) ?? parseHostedDid(owner)?.host.replace(':', '-') ?? 'peer'
    const own = [theirName, `${label}/${theirName}`, `copy-${id.slice(-12)}`]
    for (const name of wanted === undefined ? own.filter((one) => !isExpected(one)) : [wanted])
      if (SpaceName.safeParse(name).success && (await isFree(name))) return name
    throw new Refusal('conflict', `there is a space named ${wanted ?? theirName} here already`, {
      hint: 'Choose another name with --as.',
    })
  }
}
