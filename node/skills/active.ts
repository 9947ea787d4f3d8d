import type { Commit } from '../../protocol/spaces/commit.ts'
import { isGoverned } from '../../protocol/spaces/record.ts'
import type { Core } from '../core/core.ts'
import { pages, readJson } from '../core/store/store.ts'
import {
  commitKey,
  isOwn,
  ORDER_PREFIX,
  orderPrefix,
  type Reading,
  readInForce,
  readRevision,
  type Space,
} from '../spaces/index.ts'

/**
 * Whether this node's operator approved what the record says. In a copy, or a space that was handed over, another's did.
 * An approval follows the proposal that waited. The only other commit that can touch such a record changes its consent.
 */
export async function isApprovedHere(
  core: Core,
  space: Space,
  { key, revision: latest }: Reading,
): Promise<boolean> {
  for (let number = latest; number > 0; number--) {
    const revision = await readRevision(core.store, space, key, number)
    const commit = revision && (await readJson<Commit>(core.store, commitKey(space, revision.seq)))
    if (commit === undefined || !isOwn(core, commit.issuer)) return false
    if (commit.proposal.follows !== undefined) return true
  }
  return false
}

/** The keys of each space's roles and skills, so that a prompt does not cost a walk through all its records. */
export class Governed {
  readonly #core: Core
  readonly #known = new Map<string, { keys: Set<string>; loaded: Promise<void> }>()

  constructor(core: Core) {
    this.#core = core
    core.store.watch(ORDER_PREFIX, (place, key) => {
      if (key !== undefined && isGoverned(key)) this.#known.get(place.split('/')[1] as string)?.keys.add(key)
    })
  }

  /** Those in force: roles first, then by name. */
  async inForce(space: Space): Promise<Reading[]> {
    const { store, clock } = this.#core
    let known = this.#known.get(space.sid)
    if (known === undefined) {
      const keys = new Set<string>()
      this.#known.set(space.sid, (known = { keys, loaded: this.#load(space, keys) }))
      known.loaded.catch(() => this.#known.delete(space.sid))
    }
    await known.loaded
    const records = await Promise.all(
      [...known.keys].sort().map((key) => readInForce(store, space, key, clock.now())),
    )
    return records.filter((record) => record !== undefined)
  }

  async active(space: Space): Promise<Reading[]> {
    const records = await this.inForce(space)
    const approved = await Promise.all(records.map((record) => isApprovedHere(this.#core, space, record)))
    return records.filter((_record, at) => approved[at])
  }

  async #load(space: Space, keys: Set<string>): Promise<void> {
    for await (const page of pages(this.#core.store, { prefix: orderPrefix(space) }))
      for (const [, key] of page) if (isGoverned(key)) keys.add(key)
  }
}
