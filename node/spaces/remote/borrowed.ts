import { Refusal } from '../../../did/refusal.ts'
import type { Action } from '../../../protocol/spaces/proposal.ts'
import { endingOf, type GrantRow } from '../grants/book.ts'
import { allows, bestFirst, type Lender, nothingGranted, refresh } from '../grants/held.ts'
import { DEFAULT_SPACE } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { adviceOn, advised, isEnd } from './call.ts'

/** One of a peer's spaces, as far as this node's grants show it. */
export interface Borrowed {
  lender: Lender
  id: string
  /** The peer's name for it. */
  name: string
}

const MAX_TRIED = 4

/** Whether the peer could not be asked, as opposed to having said no. */
export const isOutage = (error: unknown): error is Refusal =>
  error instanceof Refusal && ['unreachable', 'did_unresolvable', 'unavailable'].includes(error.code)

/** Whether the peer said no to the grant, which says nothing of any other. */
export const isDenial = (error: unknown): error is Refusal =>
  error instanceof Refusal && /^(grant_|credential_|forbidden)/.test(error.code)

export function grantsOn({ core }: Spaces, { lender, id }: Borrowed, action: Action): GrantRow[] {
  const rows = lender.held().filter(({ grant }) => grant.space === id)
  return bestFirst(rows, action, core.clock.now())
}

export function mayDo({ core }: Spaces, { lender, id }: Borrowed, action: Action): boolean {
  return lender.held().some((row) => row.grant.space === id && allows(row, action, core.clock.now()))
}

/**
 * The peer's spaces of that name, or all of them, by name. Those that allow the action are given if there are any,
 * and otherwise the others, so that using one says why it is refused.
 */
export async function findBorrowed(
  spaces: Spaces,
  lender: Lender,
  name: string | undefined,
  action: Action,
): Promise<Borrowed[]> {
  const now = (): number => spaces.core.clock.now()
  const named = (): GrantRow[] =>
    lender.held().filter(({ grant }) => name === undefined || grant.name === name)
  const usable = (): GrantRow[] => named().filter((row) => allows(row, action, now()))
  if (!lender.isByTask && (name === undefined || usable().length === 0)) {
    await refresh(spaces, lender.did).catch((error: unknown) => {
      if (!(error instanceof Refusal) || named().length === 0) throw error
    })
  }
  const rows = bestFirst(usable().length > 0 ? usable() : named(), action, now())
  if (rows.length === 0) throw nothingGranted(lender, name, action)
  const byName = new Map(rows.toReversed().map(({ grant }) => [grant.name, grant.space]))
  return [...byName]
    .map(([one, id]) => ({ lender, id, name: one }))
    .sort((a, b) => (a.name < b.name ? -1 : 1))
}

/** For what takes one space: the one named, or else the only one, or else the peer's default. */
export async function findOneBorrowed(
  spaces: Spaces,
  lender: Lender,
  name: string | undefined,
  action: Action,
): Promise<Borrowed> {
  const all = await findBorrowed(spaces, lender, name, action)
  const one = all.length === 1 ? all[0] : all.find((space) => space.name === DEFAULT_SPACE)
  if (one !== undefined) return one
  throw new Refusal('invalid_input', `${lender.did} has granted several spaces`, {
    hint: `Name one with --space: ${all
      .map((space) => space.name)
      .slice(0, 20)
      .join(', ')}.`,
  })
}

/** Why no grant that this node holds allows the action, as the owner would say it. */
export function whyNot(spaces: Spaces, space: Borrowed, action: Action): Refusal {
  const [best] = grantsOn(spaces, space, action)
  if (best === undefined) return nothingGranted(space.lender, space.name, action)
  const ended = endingOf(best, spaces.core.clock.now())
  const [code, fault] = ended
    ? [ended.code, `has ended: ${ended.reason}`]
    : ['forbidden' as const, `lacks the action ${action}`]
  return new Refusal(code, `the grant on ${space.name} ${fault}`, { hint: adviceOn(code) })
}

/** Uses the space under each grant that may do, until one does. When one has ended, its owner may have given another. */
export async function usingGrants<Result>(
  spaces: Spaces,
  space: Borrowed,
  action: Action,
  use: (row: GrantRow) => Promise<Result>,
): Promise<Result> {
  const tried = new Set<string>()
  let first: Refusal | undefined
  while (tried.size < MAX_TRIED) {
    const row = grantsOn(spaces, space, action).find(
      (one) => allows(one, action, spaces.core.clock.now()) && !tried.has(one.id),
    )
    if (row === undefined) break
    tried.add(row.id)
    try {
      return await use(row)
    } catch (error) {
      if (!isDenial(error)) throw advised(error)
      first ??= error
      if (isEnd(error.code) && !space.lender.isByTask) await refresh(spaces, space.lender.did).catch(() => {})
    }
  }
  throw first === undefined ? whyNot(spaces, space, action) : advised(first)
}
