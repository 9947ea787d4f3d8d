import { isObject, type Json, type JsonObject, many } from '../json.ts'
import { proofOf } from './data-integrity.ts'
import { unwrap } from './envelope.ts'
import { dateMs, malformed, secondsMs, shown, texts } from './fields.ts'
import { CONTEXT_V1, CONTEXT_V2, type CredentialFormat, KINDS, type Kind, type Secured } from './format.ts'
import { readJws } from './jws.ts'

/** A credential or presentation in the parts that its format has. The others are empty. */
export interface Opened {
  format: CredentialFormat
  secured: Secured
  /** What the data model describes. */
  body: JsonObject
  header: JsonObject
  /** The whole payload of a JWT. */
  jwt: JsonObject
  proof: JsonObject
}

const CONTEXTS: Record<CredentialFormat, Json[]> = {
  jwt: [CONTEXT_V1],
  'vc+jwt': [CONTEXT_V2],
  'eddsa-jcs-2022': [CONTEXT_V2, CONTEXT_V1],
}

export function open(given: Json, kind: Kind): Opened & { types: string[] } {
  const secured = unwrap(given, kind)
  const opened = typeof secured === 'string' ? openJwt(secured, kind) : openObject(secured)
  const types = texts('type', opened.body.type)
  if (!types.includes(KINDS[kind].type)) throw malformed(`its type does not include ${KINDS[kind].type}`)
  const contexts = CONTEXTS[opened.format]
  if (!contexts.includes(many(opened.body['@context'])[0] ?? null)) {
    throw malformed(`its @context does not begin with ${contexts.map(shown).join(' or ')}`)
  }
  return { ...opened, types }
}

function openObject(secured: Json): Opened {
  if (!isObject(secured)) throw malformed('it is neither a JWT nor an object with a proof')
  return { format: 'eddsa-jcs-2022', secured, body: secured, header: {}, jwt: {}, proof: proofOf(secured) }
}

function openJwt(secured: string, kind: Kind): Opened {
  const { header, payload } = readJws(secured)
  const typ = mediaType(header, 'typ') ?? 'jwt'
  const cty = mediaType(header, 'cty') ?? kind
  // did-jwt takes a cty of JWT as leave to verify another token, inside this one.
  if (cty !== kind) throw malformed(`its cty ${shown(header.cty)} is not ${kind}`)
  const parts = { secured, header, jwt: payload, proof: {} }
  if (typ === `${kind}+jwt`) {
    if ('vc' in payload || 'vp' in payload) throw malformed(`a ${typ} may not have a vc or vp claim`)
    return { ...parts, format: 'vc+jwt', body: payload }
  }
  if (typ !== 'jwt') throw malformed(`its typ ${shown(header.typ)} is neither JWT nor ${kind}+jwt`)
  const body = payload[kind]
  if (!isObject(body)) throw malformed(`it has no ${kind} claim, and its typ is not ${kind}+jwt`)
  if ('vc' in payload && 'vp' in payload) throw malformed('it has both a vc and a vp claim')
  if (payload.iss === undefined) throw malformed('it has no iss')
  return { ...parts, format: 'jwt', body }
}

/** RFC 7515 4.1.9: case does not matter, and `application/` may be left out. */
function mediaType(header: JsonObject, name: string): string | undefined {
  const value = header[name]
  if (value === undefined) return undefined
  if (typeof value !== 'string') throw malformed(`its ${name} is not text`)
  return value.toLowerCase().replace(/^application\//, '')
}

/** The DID URL of the key that it names. `did` is its signer. */
export function keyIdOf({ header, proof }: Opened, did: string): string | undefined {
  const named = proof.verificationMethod ?? header.kid
  if (named === undefined || named === did) return undefined
  if (typeof named !== 'string') throw malformed('its kid is not text')
  return named.startsWith('did:') ? named : `${did}#${named.replace(/^#/, '')}`
}

/** The tightest of its bounds, wherever they are stated. */
export function validityOf({ body, jwt, proof }: Opened): {
  validFromMs: number | undefined
  validUntilMs: number | undefined
} {
  const dates = (...names: string[]): (number | undefined)[] =>
    names.flatMap((name) => [dateMs(body, name), dateMs(jwt, name)])
  return {
    validFromMs: tightest(Math.max, [secondsMs(jwt, 'nbf'), ...dates('validFrom', 'issuanceDate')]),
    validUntilMs: tightest(Math.min, [
      secondsMs(jwt, 'exp'),
      dateMs(proof, 'expires'),
      ...dates('validUntil', 'expirationDate'),
    ]),
  }
}

function tightest(pick: (...values: number[]) => number, bounds: (number | undefined)[]): number | undefined {
  const stated = bounds.filter((bound) => bound !== undefined)
  return stated.length === 0 ? undefined : pick(...stated)
}
