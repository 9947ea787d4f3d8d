import { formatSize } from '../../config/units.ts'
import { canonicalize, type Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { parseTime } from '../../did/time.ts'
import { authorOf, type Proposal } from '../../protocol/spaces/proposal.ts'
import { isGoverned, isOthers, kindOf, supersededIn } from '../../protocol/spaces/record.ts'
import { findSecret, findSignals } from '../../protocol/spaces/screen/index.ts'
import type { Context, Objection } from '../../protocol/spaces/state.ts'
import type { Core } from '../core/core.ts'
import { findContradictions, findsCircle } from './contradictions.ts'
import type { Draft, Put, Step } from './draft.ts'
import { forgottenKey } from './indexes.ts'
import { artifactIn } from './install.ts'
import { readHead } from './records.ts'
import type { Reason } from './reviews.ts'
import type { Spaces } from './spaces.ts'
import type { Turn } from './turn.ts'

// A record lies this deep in the deepest answer that carries it.
const RESERVED_DEPTH = 6

/** Refuses what is too large to be a proposal at all. Only forgetting is taken while the node takes no new work. */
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
    if (step.op !== 'put') continue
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

/** A withdrawal of consent passes to each later revision, whoever writes that and wherever it comes from. */
export async function keepingConsent({ from, space }: Turn, step: Step): Promise<Step> {
  if (step.op !== 'put' || step.setsConsent || !(await readHead(from, space, step.key))?.isWithheld)
    return step
  return { ...step, content: { ...step.content, consent: 'withdrawn' } }
}

export type Verdict = Pick<Context, 'refusal' | 'missing' | 'doubt'> & { reasons: Reason[] }

/** What the contents of a proposal call for. It writes nothing, and the kernel decides what comes first. */
export async function applyPolicy(
  spaces: Spaces,
  turn: Turn,
  proposal: Proposal,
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
    const trust = step.addedBy ?? authorOf(proposal, step).trust
    const refusal = await findRefusal(spaces, turn, step, steps, isOthers(trust))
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
    for (const other of step.addedBy === undefined ? await findContradictions(turn, step, steps) : []) {
      reasons.push({
        key,
        code: 'contradiction',
        other,
        message: `it contradicts ${other}, which it does not supersede`,
      })
    }
    // An agent too may only be repeating what a peer told it.
    const signals = trust === 'owner' && !isGoverned(key) ? [] : findSignals(step.content as Json)
    for (const { name, reason } of signals)
      reasons.push({ key, code: 'signal', signal: name, message: reason })
  }
  const [first] = reasons
  if (first === undefined) return { missing, reasons }
  const { reviews } = spaces.core.settings.limits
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

async function findRefusal(
  { artifacts }: Spaces,
  turn: Turn,
  put: Put,
  steps: Step[],
  isForeign: boolean,
): Promise<Objection | undefined> {
  const { key, content, setsConsent } = put
  // Consent must be withdrawable from a record that a later version finds fault with.
  if (setsConsent) return undefined
  const secret = findSecret({ key, ...content } as Json)
  if (secret !== undefined)
    return {
      code: 'secret_detected',
      reason: `the record holds what looks like ${secret.kind}, at ${secret.path}`,
    }
  const invalid = (reason: string): Objection => ({ code: 'invalid_input', reason: `${key} ${reason}` })
  const [fromMs, untilMs] = [parseTime(content.validFrom), parseTime(content.validUntil)]
  if (fromMs !== undefined && untilMs !== undefined && untilMs <= fromMs)
    return invalid('has a validUntil that is not after its validFrom')
  if (supersededIn(content).length > 0 && (await findsCircle(turn, put, steps)))
    return invalid('would supersede itself, or what supersedes it')
  // Otherwise a plain memory could put standing instructions out of force.
  const governed = isGoverned(key) ? undefined : supersededIn(content).find(isGoverned)
  if (governed !== undefined) return invalid(`cannot supersede ${governed}, which only a role or skill can`)
  if (kindOf(key) === 'artifact') {
    const artifact = artifactIn(key, content)
    if (artifact === undefined) return invalid('must have the body {digest, size} that an upload gives')
    const size = await artifacts.sizeOf(turn.work, turn.space, artifact.digest)
    if (size !== undefined && size !== artifact.size)
      return invalid(`has ${size} bytes, not ${artifact.size}`)
  }
  if (isForeign && (await turn.work.getText(forgottenKey(turn, content))) !== undefined) {
    return {
      code: 'forgotten',
      reason: `what ${key} says has been forgotten here, and others cannot bring it back`,
    }
  }
  return undefined
}
