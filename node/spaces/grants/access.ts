// What the writer of a space checks at every use of a grant.
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { isCredentialRule } from '../../../protocol/credential-rule.ts'
import { findLack } from '../../../protocol/spaces/checks.ts'
import type { Action } from '../../../protocol/spaces/proposal.ts'
import type { Objection } from '../../../protocol/spaces/state.ts'
import type { Call } from '../../core/gate/method.ts'
import { readJson } from '../../core/store/store.ts'
import type { Work } from '../../core/work.ts'
import { type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { endingOf, type GrantRow, shownKey } from './book.ts'

/** A grant and those above it, the nearest first. */
export type Chain = [GrantRow, ...GrantRow[]]

export async function readChain({ grants }: Spaces, work: Work, id: string): Promise<Chain | undefined> {
  const chain: GrantRow[] = []
  for (let next: string | undefined = id; next !== undefined; next = chain.at(-1)?.grant.parent) {
    const row = await grants.read(work, next)
    if (row?.role !== 'given') return undefined
    chain.push(row)
  }
  return chain as Chain
}

/** The refusal is the same for a grant that is another's and one that never was, and names no space. */
export async function requireChain(spaces: Spaces, work: Work, caller: string, id: string): Promise<Chain> {
  const chain = await readChain(spaces, work, id)
  if (chain === undefined || !spaces.core.lineage.leadsTo(chain[0].grant.audience, caller))
    throw new Refusal('forbidden', 'the caller holds no such grant')
  if (!spaces.core.suspension.isOn || chain[0].ended !== undefined) return chain
  const message = 'the owner was restored from a backup, and has yet to confirm its grants'
  throw new Refusal('unavailable', message, { retryAfterMs: 30_000, waitsAlone: true })
}

/** Why a chain no longer holds, credentials aside. Each link must, for the one that it names. */
export function findLapse({ core, peers, isTaskOpen }: Spaces, chain: Chain): Objection | undefined {
  for (const row of chain) {
    const { audience, task, require = [] } = row.grant
    const which = row === chain[0] ? 'the grant' : 'a grant above this one'
    const ended = endingOf(row, core.clock.now())
    if (ended !== undefined) return { code: ended.code, reason: `${which} has ended: ${ended.reason}` }
    if (task !== undefined && !isTaskOpen(task))
      return { code: 'grant_revoked', reason: `${which} has ended: its task is over` }
    if (peers.isBlocked(audience)) return { code: 'forbidden', reason: `${audience} is not admitted` }
    const unmet = require.find((rule) => !isCredentialRule(rule) && !peers.covers(rule, audience))
    if (unmet !== undefined)
      return { code: 'forbidden', reason: `${which} requires ${unmet}, which ${audience} is not` }
  }
  return undefined
}

export function checkUse(spaces: Spaces, chain: Chain, action: Action): void {
  const objection = findLapse(spaces, chain) ?? findLack([action], chain[0].grant.actions)
  if (objection !== undefined) throw new Refusal(objection.code, objection.reason)
}

/**
 * Holds each link's audience to its credential rules, with their status as it is now. What was shown is kept, so
 * that it need not travel again, and so that a link's credential is checked when only those below it call.
 */
export async function proveChain(
  { core, trust }: Spaces,
  chain: Chain,
  given: Json[] | undefined,
): Promise<void> {
  for (const row of chain) {
    const rules = row.grant.require?.filter(isCredentialRule) ?? []
    if (rules.length === 0) continue
    const isCaller = row === chain[0]
    const holder = core.lineage.latest(row.grant.audience)
    const kept = await readJson<Json[]>(core.store, shownKey(row.id))
    const shown = (isCaller ? given : undefined) ?? kept
    const proven: Json[] = []
    try {
      for (const rule of rules)
        proven.push((await trust.admission.admit([rule], holder, shown, 'this grant')).credential.secured)
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      // All the rules at once, or a holder of two credentials would be asked for each in turn.
      if (isCaller) throw trust.admission.askingFor(rules, error)
      throw new Refusal(
        error.code,
        `the holder of a grant above this one no longer meets its rule (${error.code})`,
      )
    }
    if (JSON.stringify(proven) !== JSON.stringify(kept))
      await core.transact((work) => work.put(shownKey(row.id), proven))
  }
}

/** The space that a call may act on. A grant that ends before `work` commits makes that run again, and be refused. */
export async function admit(
  spaces: Spaces,
  work: Work,
  { caller, input }: Call<{ grant: string; credentials?: Json[] | undefined }>,
  action: Action,
): Promise<{ space: Space; row: GrantRow }> {
  const chain = await requireChain(spaces, work, caller.did, input.grant)
  checkUse(spaces, chain, action)
  await proveChain(spaces, chain, input.credentials)
  // Fetching a status list takes time.
  checkUse(spaces, chain, action)
  return { space: spaceNamed(chain[0].grant.name), row: chain[0] }
}
