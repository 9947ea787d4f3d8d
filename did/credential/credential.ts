import { digestOf } from '../digest.ts'
import type { DidDocument } from '../document.ts'
import { canonicalize, isObject, type Json, type JsonObject, many } from '../json.ts'
import { quote, Refusal } from '../refusal.ts'
import { agreed, dateMs, didOf, idOf, malformed, reading, secondsMs } from './fields.ts'
import { type CredentialFormat, KINDS, type Secured } from './format.ts'
import { keyIdOf, type Opened, open, validityOf } from './open.ts'
import { verifySignature } from './signature.ts'
import { readStatusEntries, type StatusEntry } from './status-entry.ts'

/** A credential that has been read. Nothing in it has been verified. */
export interface Credential {
  format: CredentialFormat
  /** Without the envelope that it may have come in. */
  secured: Secured
  /** Of `secured`. A holder can change it (ECDSA signatures are malleable), so it cannot key a ban. */
  digest: string
  id: string | undefined
  types: string[]
  /** A DID. */
  issuer: string
  subject: string | undefined
  /** `credentialSubject` less its id. */
  claims: JsonObject
  validFromMs: number | undefined
  validUntilMs: number | undefined
  /** When it was signed, if it says. */
  issuedAtMs: number | undefined
  /** An absolute DID URL, if it names its key. */
  keyId: string | undefined
  /** Only the entries that can invalidate it. */
  status: StatusEntry[]
}

export function readCredential(secured: Json): Credential {
  return reading('credential', () => {
    const opened = open(secured, 'vc')
    const { body, jwt, proof } = opened
    // RFC 7519 4.1.3: whoever is not named must refuse it, and a credential is shown to many.
    if (jwt.aud !== undefined) throw malformed('it has an aud, which only a presentation may have')
    // did-jwt-vc also reads a credential's members from beside the vc claim, so they must agree with it.
    const issuer = didOf(
      'issuer',
      agreed({ iss: jwt.iss, issuer: idOf(body.issuer), 'outer issuer': idOf(jwt.issuer) }),
    )
    const { id: subjectId, ...claims } = subjectOf(body)
    return {
      format: opened.format,
      secured: opened.secured,
      digest: digestOf(opened.secured),
      id: agreed({ jti: jwt.jti, id: body.id, 'outer id': jwt.id }),
      types: opened.types,
      issuer,
      subject: agreed({
        sub: jwt.sub,
        'credentialSubject.id': subjectId,
        'outer credentialSubject.id': isObject(jwt.credentialSubject) ? jwt.credentialSubject.id : undefined,
      }),
      claims,
      ...validityOf(opened),
      issuedAtMs: secondsMs(jwt, 'iat') ?? dateMs(proof, 'created'),
      keyId: keyIdOf(opened, issuer),
      status: readStatusEntries(statusOf(opened)),
    }
  })
}

function subjectOf(body: JsonObject): JsonObject {
  const [subject, ...others] = many(body.credentialSubject)
  if (others.length > 0) throw malformed(`it has ${others.length + 1} subjects, and can be held by only one`)
  if (!isObject(subject)) throw malformed('it has no credentialSubject')
  return subject
}

function statusOf({ body, jwt }: Opened): Json | undefined {
  const [inner, outer] = [body.credentialStatus, jwt.credentialStatus]
  if (inner === undefined) return outer
  if (outer !== undefined && canonicalize(inner) !== canonicalize(outer)) {
    throw malformed('it has one credentialStatus inside its vc claim and another outside')
  }
  return inner
}

/** For messages, such as `the AuditedSupplier credential urn:uuid:…`. */
export function nameOf({ types, id }: Credential): string {
  const type = types.findLast((one) => one !== KINDS.vc.type)
  return ['the', type && plain(type), 'credential', id && plain(id)].filter(Boolean).join(' ')
}

function plain(text: string): string {
  return /^[\w.:/#%-]{1,120}$/.test(text) ? text : quote(text)
}

/** Refuses it unless a key that `issuer` lists under `assertionMethod` signed it. */
export function verifyCredentialSignature(credential: Credential, issuer: DidDocument): Promise<void> {
  const { secured, issuer: did } = credential
  return verifySignature('vc', { secured, did, name: nameOf(credential) }, issuer)
}

/** `aheadMs` allows for an issuer whose clock is ahead of ours. It never lengthens a credential's life. */
export function checkValidity(credential: Credential, nowMs: number, aheadMs: number): void {
  const { validFromMs, validUntilMs } = credential
  const invalid = (state: string, ms: number): Refusal =>
    new Refusal('credential_invalid', `${nameOf(credential)} ${state} ${new Date(ms).toISOString()}`)
  if (validUntilMs !== undefined && nowMs >= validUntilMs) throw invalid('expired at', validUntilMs)
  if (validFromMs !== undefined && nowMs + aheadMs < validFromMs)
    throw invalid('is not valid until', validFromMs)
}
