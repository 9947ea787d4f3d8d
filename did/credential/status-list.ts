import { isObject, type Json, type JsonObject, many, parseJson } from '../json.ts'
import { addProof } from '../proof.ts'
import { quote, Refusal } from '../refusal.ts'
import type { Signer } from '../signer.ts'
import { timestamp } from '../time.ts'
import { type Credential, readCredential } from './credential.ts'
import { CONTEXT_V2, KINDS } from './format.ts'
import type { StatusEntry } from './status-entry.ts'

/** A status list that has been read. Its credential's issuer, signature and validity are yet to be checked. */
export interface StatusList {
  credential: Credential
  /** The kind of entry that may point to it. */
  kind: StatusEntry['kind']
  purposes: string[]
  encoded: string
  ttlMs: number | undefined
  /** A list with an earlier date than one already seen is a rollback. */
  datedMs: number
}

export interface StatusListDraft {
  url: string
  issuer: string
  purpose: StatusEntry['purpose']
  encoded: string
  validFromMs: number
  validUntilMs: number
  ttlMs: number
}

/** The type of a list's subject. Its credential's type and its entries' are made from it. */
const LIST_TYPES = ['BitstringStatusList', 'StatusList2021'] as const

/**
 * Reads what `url` served. No refusal repeats any of it: a stranger chooses the URL and may be shown the
 * message.
 */
export function readStatusList(body: string, url: string): StatusList {
  const credential = listCredential(body.trim(), url)
  const { types, claims, validFromMs = 0, issuedAtMs = 0 } = credential
  const type = LIST_TYPES.find((one) => types.includes(`${one}Credential`) && many(claims.type).includes(one))
  if (type === undefined) throw unknown(url, 'is neither a BitstringStatusList nor a StatusList2021')
  // Otherwise whoever serves it could answer with another of the issuer's lists, where the bit is clear.
  if (credential.id !== url) throw unknown(url, 'has an id that is not that URL')
  const { encodedList: encoded, ttl: ttlMs } = claims
  const purposes = many(claims.statusPurpose)
  if (purposes.length === 0 || !purposes.every((purpose) => typeof purpose === 'string')) {
    throw unknown(url, 'has no statusPurpose')
  }
  if (typeof encoded !== 'string') throw unknown(url, 'has no encodedList')
  if (ttlMs !== undefined && (typeof ttlMs !== 'number' || ttlMs < 0)) {
    throw unknown(url, 'has a ttl that is not a number of milliseconds')
  }
  return {
    credential,
    kind: `${type}Entry`,
    purposes,
    encoded,
    ttlMs,
    datedMs: Math.max(validFromMs, issuedAtMs),
  }
}

function listCredential(body: string, url: string): Credential {
  let secured: Json = body
  try {
    if (/^[{"]/.test(body)) secured = parseJson(body)
    return readCredential(secured)
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    const unsigned = isObject(secured) && 'credentialSubject' in secured && !('proof' in secured)
    throw unknown(url, unsigned ? 'is not signed' : 'is not a well-formed JWT or eddsa-jcs-2022 credential')
  }
}

function unknown(url: string, reason: string): Refusal {
  return new Refusal('status_unknown', `the status list at ${quote(url, 200)} ${reason}`)
}

export function signStatusList(draft: StatusListDraft, signer: Signer, nowMs: number): Promise<JsonObject> {
  const list = {
    '@context': [CONTEXT_V2],
    id: draft.url,
    type: [KINDS.vc.type, 'BitstringStatusListCredential'],
    issuer: draft.issuer,
    // To the millisecond, so that two lists of one second can be put in order.
    validFrom: timestamp(draft.validFromMs),
    validUntil: timestamp(draft.validUntilMs),
    credentialSubject: {
      id: `${draft.url}#list`,
      type: 'BitstringStatusList',
      statusPurpose: draft.purpose,
      encodedList: draft.encoded,
      ttl: draft.ttlMs,
    },
  }
  return addProof(list, signer, nowMs)
}
