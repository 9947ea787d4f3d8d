// The owner's side of reading an artifact's bytes. A peer gets those of a record that it may read, and no others.
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { ArtifactTicketBody } from '../../../protocol/spaces/wire.ts'
import type { Lender } from '../../attachments/index.ts'
import { Work } from '../../core/work.ts'
import { checkUse, proveChain, requireChain } from '../grants/access.ts'
import { artifactIn } from '../install.ts'
import { dueOf, readHead, readRevision } from '../records.ts'
import { type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'

type Claim = Omit<ArtifactTicketBody, 'credentials'>

export const LENDER = 'artifact'
/** Credentials cost signatures to check, so a download does that less often than the rest. */
const PROVE_EVERY_MS = 1000

export const lacking = (key: string): Refusal =>
  new Refusal('gone', `the writer of the space does not have the bytes of ${key}`)

async function spaceFor(
  spaces: Spaces,
  work: Work,
  peer: string,
  { grant, handoff }: Claim,
  proof: { credentials?: Json[] | undefined } | undefined,
): Promise<Space> {
  if (handoff !== undefined)
    return spaceNamed((await spaces.handoffs.requireOffered(work, peer, handoff)).name)
  if (grant === undefined) throw new Refusal('invalid_input', 'the body must name a grant or a handoff')
  const chain = await requireChain(spaces, work, peer, grant)
  const { actions, name } = chain[0].grant
  const check = (): void => checkUse(spaces, chain, actions.includes('export') ? 'export' : 'read')
  check()
  if (proof !== undefined) await proveChain(spaces, chain, proof.credentials).then(check)
  return spaceNamed(name)
}

export async function findLent(
  spaces: Spaces,
  work: Work,
  peer: string,
  claim: Claim,
  proof: { credentials?: Json[] | undefined } | undefined,
): Promise<{ space: Space; digest: string; size: number }> {
  const { store, clock } = spaces.core
  const { key, revision, handoff } = claim
  const space = await spaceFor(spaces, work, peer, claim, proof)
  const head = await readHead(store, space, key)
  if (head?.state === 'forgotten') throw new Refusal('forgotten', `${key} has been forgotten`)
  const { content } = (await readRevision(store, space, key, revision)) ?? {}
  const isCurrent = head?.revision === revision && content !== undefined && dueOf(content) > clock.now()
  // Only a handoff takes the history along.
  const isShared = head !== undefined && !head.isWithheld && (isCurrent || handoff !== undefined)
  const artifact = isShared ? artifactIn(key, content) : undefined
  if (artifact === undefined) throw new Refusal('gone', `revision ${revision} of ${key} is not shared`)
  if ((await spaces.artifacts.sizeOf(work, space, artifact.digest)) === undefined) throw lacking(key)
  return { space, ...artifact }
}

export function lendArtifacts(spaces: Spaces): Lender {
  const { store, clock, blobs } = spaces.core
  return async (peer, claim) => {
    let provenAtMs = Number.NEGATIVE_INFINITY
    const check = (): ReturnType<typeof findLent> => {
      const isDue = clock.monotonic() - provenAtMs >= PROVE_EVERY_MS
      if (isDue) provenAtMs = clock.monotonic()
      return findLent(spaces, new Work(store, clock.now()), peer, claim as Claim, isDue ? {} : undefined)
    }
    const { space, digest, size } = await check()
    return { path: blobs.pathOf(space.sid, digest), size, check }
  }
}
