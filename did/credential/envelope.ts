import { isObject, type Json, type JsonObject, many } from '../json.ts'
import { malformed } from './fields.ts'
import { CONTEXT_V2, KINDS, type Kind } from './format.ts'

const DATA_URL = /^data:application\/(?:v[cp]\+)?jwt,/

/** A JWT credential as VC 2.0 puts it in a presentation. */
export function envelop(jwt: string, format: 'jwt' | 'vc+jwt'): JsonObject {
  return {
    '@context': CONTEXT_V2,
    type: 'EnvelopedVerifiableCredential',
    id: `data:application/${format},${jwt}`,
  }
}

/** The JWT inside an envelope. Anything else comes back as it is. */
export function unwrap(secured: Json, kind: Kind): Json {
  if (!isObject(secured) || !many(secured.type).includes(`Enveloped${KINDS[kind].type}`)) return secured
  if (typeof secured.id !== 'string' || !DATA_URL.test(secured.id)) {
    throw malformed(`the id of its envelope does not begin with data:application/${kind}+jwt,`)
  }
  return secured.id.replace(DATA_URL, '')
}
