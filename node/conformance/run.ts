import { isDid } from '../../did/did.ts'
import { codeOf, messageOf, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { shorten } from '../tasks/index.ts'
import { type Check, type Checks, Failed, NotOffered, type Profile } from './check.ts'
import { a2a } from './checks/a2a.ts'
import { auth } from './checks/auth.ts'
import { core } from './checks/core.ts'
import { credentials } from './checks/credentials.ts'
import { description } from './checks/description.ts'
import { identity } from './checks/identity.ts'
import { negotiation } from './checks/negotiation.ts'
import { spaces } from './checks/spaces.ts'
import { tasks } from './checks/tasks.ts'
import type { Report, Result } from './index.ts'
import { didOf, rawDocument, type Subject, served } from './subject.ts'

export const CHECKS: Record<Profile, Checks> = {
  identity,
  description,
  auth,
  core,
  negotiation,
  tasks,
  credentials,
  spaces,
  a2a,
}

const MAX_DETAIL_LENGTH = 600

async function judge(subject: Subject, check: Check): Promise<Pick<Result, 'status' | 'detail'>> {
  try {
    await check.run(subject)
    return { status: 'passed' }
  } catch (error) {
    subject.signal.throwIfAborted()
    // What a peer serves can trip a reader in more ways than it has refusals for.
    if (!(error instanceof Failed || error instanceof NotOffered || error instanceof Refusal))
      subject.core.log.warn('conformance.tripped', { reason: (error as Error).stack ?? messageOf(error) })
    return {
      status: error instanceof NotOffered ? 'not_offered' : 'failed',
      detail: shorten(messageOf(error), MAX_DETAIL_LENGTH),
    }
  }
}

/** One check at a time. It refuses if nothing at all answers, since that says nothing of conformance. */
export async function runChecks(subject: Subject, profiles: readonly Profile[]): Promise<Report> {
  const { core: node, address, bridges } = subject
  const at = timestamp(node.clock.now())
  if (!isDid(address)) await served(subject)
  else
    await rawDocument(subject).catch((error: unknown) =>
      codeOf(error) === 'unreachable' ? Promise.reject(error) : undefined,
    )
  const did = await didOf(subject).catch(() => undefined)
  if (did !== undefined) {
    bridges.tasks.peers.checkUnblocked(did)
    node.documents.expire(did)
  }
  const results: Result[] = []
  try {
    for (const [profile, checks] of Object.entries(CHECKS) as [Profile, Checks][]) {
      for (const [name, check] of profiles.includes(profile) ? Object.entries(checks) : []) {
        const { title, clause } = check
        results.push({ id: `${profile}.${name}`, profile, title, clause, ...(await judge(subject, check)) })
      }
    }
  } finally {
    // Also after the asker has hung up.
    subject.signal = node.jobs.signal
    for (const cleanup of subject.cleanups) await cleanup().catch(() => {})
  }
  const count = (wanted: Result['status']): number => results.filter(({ status }) => status === wanted).length
  const [passed, failed, notOffered] = [count('passed'), count('failed'), count('not_offered')]
  return { peer: address, did, at, ok: failed === 0 && passed > 0, passed, failed, notOffered, results }
}
