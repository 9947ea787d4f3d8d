import { z } from 'zod'
import { Name } from '../../protocol/shape.ts'
import { SpaceName } from '../../protocol/spaces/name.ts'
import { type Bridges, checkPlace } from '../bridges/index.ts'
import { Duration, defineOperation } from '../core/api/operation.ts'
import { onDisk } from '../core/disk.ts'
import { Peer } from '../identity/index.ts'
import { PROFILES } from './check.ts'

const Profile = z.enum(PROFILES, { error: `must be one of ${PROFILES.join(', ')}` })

const Result = z.object({
  id: z.string(),
  profile: Profile,
  title: z.string().describe('What must hold'),
  clause: z.string().describe('Where that is written'),
  status: z.enum(['passed', 'failed', 'not_offered']),
  detail: z.string().optional().describe('Why it did not pass. It may quote the peer'),
})
export type Result = z.output<typeof Result>

const Report = z.object({
  peer: z.string(),
  did: z.string().optional(),
  at: z.string(),
  ok: z.boolean().describe('Some passed, and none failed'),
  passed: z.number(),
  failed: z.number(),
  notOffered: z.number(),
  results: z.array(Result),
})
export type Report = z.output<typeof Report>

export const conformanceOperations = {
  'conformance.run': defineOperation({
    route: 'POST /v1/conformance',
    summary: 'Check any implementation from outside. It changes only what was set aside for that',
    scope: 'admin',
    input: z.strictObject({
      peer: Peer,
      profiles: z.array(Profile).min(1).optional(),
      offer: Name.max(53).default('conformance').describe('A free offer that may be run'),
      space: SpaceName.default('conformance').describe('A granted space that may be written'),
      patience: Duration.refine((ms) => ms <= 240_000, 'must be at most 4m')
        .prefault('75s')
        .describe('How long a revoked credential may still be accepted'),
    }),
    output: Report,
    async handle(
      { peer, profiles = [...PROFILES], patience, ...names },
      { principal, signal },
      bridges: Bridges,
    ) {
      const {
        core,
        tasks: { peers },
      } = bridges
      const typed = peers.bridged.get(peer)?.url ?? peers.addressOf(peer)
      peers.authorize(principal, typed)
      if (typed.startsWith('http')) checkPlace(bridges, { address: typed })
      const address = typed.startsWith('http') ? typed : await peers.didAt(typed)
      const subject = {
        core,
        bridges,
        address,
        ...names,
        patienceMs: patience,
        by: principal.name,
        cleanups: [],
      }
      const { runChecks } = await onDisk(import('./run.ts'))
      const report = await core.jobs.stoppable(signal, (stop) =>
        runChecks({ ...subject, signal: stop }, profiles),
      )
      const { passed, failed } = report
      await core.transact((work) =>
        work.audit('conformance.checked', {
          peer: report.did ?? address,
          passed,
          failed,
          by: principal.name,
        }),
      )
      return report
    },
  }),
}

export function addConformance(bridges: Bridges): void {
  bridges.core.api.add(conformanceOperations, bridges)
}
