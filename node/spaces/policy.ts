import { formatSize } from '../../config/units.ts'
import { canonicalize } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { authorOf, type Proposal } from '../../protocol/spaces/proposal.ts'
import {
  type Content,
  IMPORTER,
  isGoverned,
  isOthers,
  kindOf,
  readable,
  supersededIn,
} from '../../protocol/spaces/record.ts'
import { findSecret, findSignals, type Signal } from '../../protocol/spaces/screen/index.ts'
import { placesIn } from '../../protocol/spaces/screen/texts.ts'
import type { Context, Objection } from '../../protocol/spaces/state.ts'
import type { Core } from '../core/core.ts'
import { findContradictions } from './contradictions.ts'
import type { Draft, Put, Step } from './draft.ts'
import { artifactIn } from './install.ts'
import { dueOf, readCurrent, readHead } from './records.ts'
import { findEarlyEnd, findRefusal } from './refusals.ts'
import { contradicting, type Reason } from './reviews.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

// A record lies this deep in the deepest answer that carries it.
const RESERVED_DEPTH = 6

/** Refuses what is too large to be a proposal at all. No put is taken while the node takes no new work. */
export function checkLimits({ settings: { limits }, intake }: Core, { steps }: Draft): void {
  if (steps.some(({ op }) => op === 'put')) intake.check()
  if (steps.filter((step) => 'key' in step).length > limits.operations) {
    throw new Refusal(
      'too_large',
      `that changes more than ${limits.operations} records at once (limits.operations)`,
      {
        hint: 'Narrow it, or raise the limit.',
      },
    )
  }
  for (const step of steps) {
    if (step.op !== 'put' || step.setsConsent) continue
    if (Buffer.byteLength(canonicalize(step.content, limits.depth - RESERVED_DEPTH)) > limits.record) {
      throw new Refusal(
        'too_large',
        `the record is larger than ${formatSize(limits.record)} (limits.record)`,
        {
          hint: 'Store it as a file, with "anp-node artifact add".',
        },
      )
    }
  }
}

/** These names are kept for good, also those of a rejected proposal, so one that is a secret gets no outcome at all. */
export function checkNames(id: string | undefined, { follows, steps }: Draft): void {
  const effects = steps.map((step) => ('effect' in step ? step.effect : undefined))
  const secret = findSecret([id, follows, ...effects].filter((name) => name !== undefined))
  if (secret === undefined) return
  throw new Refusal('secret_detected', `the proposal's id, follows or effect looks like ${secret.kind}`, {
    hint: 'Nothing of it was stored. Choose another name.',
  })
}

/**
 * A withdrawal of consent passes to each later revision, whoever writes that and wherever it comes from. So does the
 * time at which the record is to be forgotten, unless the operator writes it.
 */
export async function keepingPromises({ from, space }: Turn, step: Step, isOwner: boolean): Promise<Step> {
  if (step.op !== 'put' || step.setsConsent) return step
  const { isWithheld, dueMs } = (await readHead(from, space, step.key)) ?? {}
  const content = { ...step.content }
  if (isWithheld) content.consent = 'withdrawn'
  if (!isOwner && dueMs !== undefined && dueMs < dueOf(content)) {
    content.retainUntil = timestamp(dueMs)
  }
  return { ...step, content }
}

/** Text that nobody vouches for must not, unseen, put out of force what the operator or the agent wrote. */
async function findDisplaced({ from, space }: Turn, { key, content }: Put): Promise<Reason[]> {
  const reasons: Reason[] = []
  for (const other of [key, ...supersededIn(content)]) {
    const record = await readCurrent(from, space, other)
    if (record === undefined || isOthers(record.trust)) continue
    const message = `imported text would replace what the ${record.trust} wrote in ${other}`
    reasons.push({ key, code: 'displacement', other, message })
  }
  return reasons
}

function textsIn(content: Content): string[] {
  return [...placesIn(readable(content))].flatMap(({ step, value }) =>
    [step, value].filter((one) => typeof one === 'string'),
  )
}

/** What an import keeps for another tool, such as a tool's source, is in no search and no prompt. */
function inSight(key: string, content: Content, writer: string): Content {
  return key.startsWith('x-') && writer.startsWith(IMPORTER) ? { ...content, extensions: {} } : content
}

/** What has been let into a record that merges stays in it, and must not hold up every later edit. */
function findNewSignals(content: Content, edited: Content | undefined): Signal[] {
  const signals = findSignals(readable(content))
  if (signals.length === 0 || edited === undefined) return signals
  const old = new Set(textsIn(edited))
  const before = findSignals(readable(edited))
  const added = findSignals(textsIn(content).filter((text) => !old.has(text)))
  const isIn = (some: Signal[], { name }: Signal): boolean => some.some((one) => one.name === name)
  return signals.filter((signal) => !isIn(before, signal) || isIn(added, signal))
}

export type Verdict = Pick<Context, 'refusal' | 'missing' | 'doubt'> & { reasons: Reason[] }

/** What the contents of a proposal call for. It writes nothing, and the kernel decides what comes first. */
export async function applyPolicy(
  spaces: Spaces,
  turn: Turn,
  proposal: Pick<Proposal, 'proposer' | 'token' | 'authority'>,
  steps: Step[],
): Promise<Verdict> {
  const reasons: Reason[] = []
  let missing: Objection | undefined
  for (const step of steps) {
    if (step.op !== 'put' && step.op !== 'remove') continue
    const { key, isReviewed } = step
    if (isGoverned(key) && !isReviewed) {
      reasons.push({
        key,
        code: 'governed',
        message: `a ${kindOf(key)} changes only with an operator's approval`,
      })
    }
    if (step.op === 'remove') continue
    const { writer, trust } = step.addedBy ?? authorOf(proposal, step)
    const refusal =
      (await findRefusal(spaces, turn, step, steps, isOthers(trust))) ??
      (proposal.authority === 'owner' || isGoverned(key) ? undefined : await findEarlyEnd(turn, step, writer))
    if (refusal !== undefined) return { refusal, reasons: [] }
    const artifact = artifactIn(key, step.content)
    if (
      artifact !== undefined &&
      (await spaces.artifacts.sizeOf(turn.work, turn.space, artifact.digest)) === undefined
    ) {
      missing = { code: 'unavailable', reason: `the bytes of ${key} have not been uploaded to this space` }
    }
    if (isReviewed) continue
    // A merge claims nothing new, and any contradiction of its record has been seen.
    if (step.addedBy === undefined) {
      for (const other of await findContradictions(turn, step, steps)) reasons.push(contradicting(key, other))
      if (trust === 'imported') reasons.push(...(await findDisplaced(turn, step)))
    }
    const edited =
      step.content.automerge === undefined ? undefined : await readCurrent(turn.from, turn.space, key)
    // A peer's commit can only be a peer's. The operator's approval keeps the lower trust.
    if (trust === 'peer' && edited?.trust === 'imported')
      reasons.push({
        key,
        code: 'displacement',
        message: "a peer's edit would pass imported text off as its own",
      })
    // An agent too may only be repeating what a peer told it.
    const signals =
      trust === 'owner' && !isGoverned(key)
        ? []
        : findNewSignals(inSight(key, step.content, writer), edited?.content)
    for (const { name, reason } of signals)
      reasons.push({ key, code: 'signal', signal: name, message: reason })
  }
  const [first] = reasons
  if (first === undefined) return { missing, reasons }
  // Peers may fill only half, so that they cannot keep the agent's own proposals out.
  const share = proposal.authority === 'owner' || proposal.authority === 'agent' ? 1 : 0.5
  const reviews = Math.ceil(spaces.core.settings.limits.reviews * share)
  if ((await spaces.reviews.count(turn)) >= reviews) {
    return {
      refusal: {
        code: 'rate_limited',
        reason: `it needs review, and ${reviews} proposals wait for that already (limits.reviews)`,
      },
      reasons,
    }
  }
  const more = reasons.length > 1 ? `, and ${reasons.length - 1} more` : ''
  return {
    missing,
    doubt: { code: 'needs_review', reason: `${first.key} waits for review: ${first.message}${more}` },
    reasons,
  }
}

/** What an operator's put would meet, so that one who has many can leave out the few that would hold up the rest. */
export async function foresee(spaces: Spaces, turn: Turn, put: Put): Promise<Verdict> {
  try {
    checkLimits(spaces.core, { steps: [put] })
  } catch (error) {
    if (!(error instanceof Refusal) || !['too_large', 'too_deep'].includes(error.code)) throw error
    return { refusal: { code: error.code, reason: error.message }, reasons: [] }
  }
  return applyPolicy(spaces, turn, { proposer: spaces.core.self.did, authority: 'owner' }, [put])
}
