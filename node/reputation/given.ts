import { digestOf, hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { MAX_CARRIED_CREDENTIALS, MAX_PER_RATER, type Rating, verifyRating } from '../../protocol/rating.ts'
import type { Core } from '../core/core.ts'
import type { Directory } from '../directory/index.ts'

export const GIVEN_PREFIX = 'rating-given/'

export type Voucher = ReturnType<Directory['vouchers']>[number]

/** This node's rating of one of its tasks. */
export interface Given {
  score: number
  /** Its `validUntil`, which rating again does not move. */
  untilMs: number
  /** Given once it is public. */
  signed?: (JsonObject & Rating) | undefined
  /** The kinds of credential that the operator let it carry. */
  carries: { type: string; issuer: string }[]
  /** What `signed` was made under: see `circumstancesOf`. */
  under?: string | undefined
  /** By directory: `true` once it has taken the rating, or why it never will. */
  answers: Record<string, true | { code: string; message: string }>
}

/** What a rating says, whenever and under whichever key it is signed. */
export type Substance = Pick<Rating, 'worker' | 'score' | 'validUntil' | 'receipt'> & {
  documents: Pick<Rating['documents'], 'worker'>
}

const prefixOf = (worker: string): string => `${GIVEN_PREFIX}${hashText(worker)}/`
export const givenKey = (worker: string, taskId: string): string => prefixOf(worker) + taskId

/** This node's scores for the party's latest rated tasks. Task ids sort by time. */
export async function scoresGiven({ store, lineage, clock }: Core, worker: string): Promise<number[]> {
  const scores: number[] = []
  for (const name of lineage.namesOf(worker)) {
    const page = await store.scan({ prefix: prefixOf(name), reverse: true, limit: MAX_PER_RATER })
    const rows = page.map(([, text]) => JSON.parse(text) as Given)
    scores.push(...rows.filter(({ untilMs }) => untilMs > clock.now()).map(({ score }) => score))
  }
  return scores.slice(0, MAX_PER_RATER)
}

/** The credentials that admitted this node to its directories, and then those that its listing makes public. */
export function heldVouchers(directory: Directory): Voucher[] {
  const shown = new Set(directory.memberships.table.all().flatMap(({ show }) => show))
  const listed = [...shown].sort().flatMap((type) =>
    directory.trust.wallet
      .all()
      .filter(({ credential }) => credential.types.includes(type))
      .map(({ credential }) => ({ type, issuer: credential.issuer, credential })),
  )
  return [...directory.vouchers(), ...listed]
}

/** One for each credential, less those that a directory would refuse the rating for. */
export async function soundVouchers(directory: Directory): Promise<Voucher[]> {
  const all = new Map(heldVouchers(directory).map((one) => [one.credential.digest, one]))
  const { verifier } = directory.trust
  const faults = await Promise.all([...all.values()].map(({ credential }) => verifier.faultOf(credential)))
  return [...all.values()].filter((_, at) => faults[at] === undefined).slice(0, MAX_CARRIED_CREDENTIALS)
}

/** When any of this changes, readers may no longer be able to count a rating as it was signed. */
export function circumstancesOf({ self }: Core, vouchers: Voucher[]): string {
  return digestOf([self.did, self.rootKey, ...vouchers.map(({ credential }) => credential.digest)])
}

/** Refuses to give a rating that a directory would not take. */
export async function signRating(
  { self, clock, settings }: Core,
  { worker, score, validUntil, receipt, documents }: Substance,
  vouchers: Voucher[],
  earlier: Rating | undefined,
): Promise<JsonObject & Rating> {
  const { did, document, signer } = self
  const nowMs = clock.now()
  const { clockAhead } = settings.limits
  // One that a wrong clock dated in the future was taken by no directory, so it need not be outdone.
  const next = Number(earlier?.seq ?? 0) + 1
  const unsigned = {
    type: 'Rating',
    version: '1',
    issuer: did,
    worker,
    score,
    seq: String(next > nowMs && next <= nowMs + clockAhead ? next : nowMs),
    validUntil,
    receipt,
    documents: {
      ...(!did.startsWith('did:key:') && { issuer: document.json }),
      ...(!worker.startsWith('did:key:') && { worker: documents.worker }),
    },
    ...(vouchers.length > 0 && { credentials: vouchers.map(({ credential }) => credential.secured) }),
  }
  const signed = (await addProof(unsigned, signer, nowMs)) as JsonObject & Rating
  verifyRating(signed, nowMs, clockAhead)
  return signed
}
