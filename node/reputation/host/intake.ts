import { type Credential, verifyCredentialSignature } from '../../../did/credential/index.ts'
import { isObject, type JsonObject } from '../../../did/json.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { DIRECTORY_PROFILE } from '../../../protocol/listing.ts'
import {
  type Checked,
  credentialGroup,
  domainGroupsOf,
  RATE,
  RateRequest,
  verifyRating,
} from '../../../protocol/rating.ts'
import type { Core } from '../../core/core.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { type Directory, type Kind, needsLookUp, type Source } from '../../directory/index.ts'
import { checkParties, checkRaterDocument, isAnchored } from '../anchor.ts'
import type { Parts } from '../parts.ts'
import { RATING_PREFIX, type Row, shelve } from './shelf.ts'

const MAX_TYPES = 4

const verify = ({ clock, settings }: Core, signed: JsonObject): Checked =>
  verifyRating(signed, clock.now(), settings.limits.clockAhead)

function groupsOf(credentials: Credential[]): string[] {
  return credentials.flatMap(({ types, issuer }) =>
    types
      .filter((type) => type !== 'VerifiableCredential')
      .slice(0, MAX_TYPES)
      .map((type) => credentialGroup(type, issuer)),
  )
}

const allGroupsOf = (rater: string, credentials: Credential[]): string[] => [
  ...new Set([...domainGroupsOf(rater), ...groupsOf(credentials)]),
]

/** A DID that a rater chose is looked up on the strangers' budget. */
function chargeFor(core: Core, did: string): void {
  const isFree = did.startsWith('did:key:') || core.documents.peek(did) !== undefined
  if (!isFree && core.standing(did) === undefined) core.gate.lobby.chargeLookup()
}

export const rate = defineMethod({
  name: RATE,
  profile: DIRECTORY_PROFILE,
  input: RateRequest,
  changesState: false,
  async handle({ caller, input }, work, { core, directory, circle }: Parts) {
    const admitted = await directory.access.checkMember(caller.did, input.credentials)
    core.intake.check()
    const checked = verify(core, input.rating)
    const { rating } = checked
    // That also shows that the rater's domain serves it, on which its groups rest.
    if (!core.lineage.same(rating.issuer, caller.did))
      throw new Refusal('forbidden', `only ${rating.issuer} may bring its rating`)
    await checkRaterDocument(core, checked)
    await checkParties(core, checked)
    await checkWorkerDocument(core, checked)

    // Otherwise anyone could fill the page that a reader asks for by a credential's issuer.
    const { verifier } = directory.trust
    const credentials = (rating.credentials ?? []).map((json) => verifier.read(json))
    for (const credential of credentials) {
      verifier.checkHolder(credential, caller.did)
      chargeFor(core, credential.issuer)
      await verifier.check(credential, caller.did)
    }
    const isKnown = admitted.isKnown || circle.claimsOf(rating).length > 0
    const groups = allGroupsOf(rating.issuer, credentials)
    await shelve(directory, work, checked, { isKnown, groups, proven: groups })
    return {}
  },
})

async function checkWorkerDocument(core: Core, { worker }: Checked): Promise<void> {
  if (worker.document.selfCertified) return
  chargeFor(core, worker.document.did)
  const isOwn = await isAnchored(core, worker).catch((error: unknown) => {
    if (!(error instanceof Refusal) || !error.retryable) throw error
    // With the look-up's own code, the rater would take this directory for unreachable.
    const message = `the worker's keys cannot be checked just now: ${messageOf(error)}`
    throw new Refusal('unavailable', message, { retryAfterMs: 60_000, waitsAlone: true })
  })
  if (!isOwn)
    throw new Refusal('bad_signature', `${worker.document.did} does not vouch for the receipt's key`)
}

/**
 * Ratings from a followed directory. A credential costs one look-up for each issuer, so it is checked here, or a
 * lying directory could fill the members' page at all that follow it. A domain would cost one for each rater, so it
 * is taken on that directory's word. A reader checks both anyway.
 */
export function ratingKind({ core, directory }: Parts): Kind {
  return {
    name: 'rating',
    prefix: RATING_PREFIX,
    read: (row) => JSON.parse(row) as Row,
    async check({ statement, known }, source) {
      if (!isObject(statement)) throw new Refusal('invalid_input', 'the entry holds no rating')
      const checked = verify(core, statement)
      const { issuer, credentials = [] } = checked.rating
      if (directory.access.isBarred(issuer)) throw new Refusal('forbidden', `${issuer} is barred here`)
      // Or a forged rating could take the place of a true one.
      if (!checked.rater.document.selfCertified && !source.mayLookUp) throw needsLookUp(issuer)
      await checkRaterDocument(core, checked)
      const carried = credentials.map((json) => directory.trust.verifier.read(json))
      const genuine: Credential[] = []
      for (const one of carried) if (await isGenuine(directory, one, issuer, source)) genuine.push(one)
      const groups = { groups: allGroupsOf(issuer, carried), proven: groupsOf(genuine) }
      return (work) =>
        shelve(directory, work, checked, { source: source.did, isKnown: known === true, ...groups })
    },
  }
}

/** Whether its issuer gave it to this rater. Its status is left to the reader, since few are ever withdrawn. */
async function isGenuine(
  { core, trust }: Directory,
  credential: Credential,
  rater: string,
  { mayLookUp }: Source,
): Promise<boolean> {
  const { issuer, subject = '' } = credential
  if (!core.lineage.same(subject, rater)) return false
  if (mayLookUp || issuer === core.self.did || issuer.startsWith('did:key:'))
    return holds(trust.verifier.checkSignature(credential))
  const cached = core.documents.peek(issuer)
  if (cached !== undefined && (await holds(verifyCredentialSignature(credential, cached)))) return true
  throw needsLookUp(issuer)
}

async function holds(check: Promise<void> | undefined): Promise<boolean> {
  try {
    await check
    return true
  } catch (error) {
    if (error instanceof Refusal) return false
    throw error
  }
}
