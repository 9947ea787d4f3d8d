// Who signed a plain HTTP request (ANP-02).

import { UnlistedKey } from '../../../did/document.ts'
import {
  type HttpClaim,
  readHttpClaim,
  readLegacyClaim,
  verifyHttpClaim,
} from '../../../did/http-signature.ts'
import { checkTime } from '../../../did/message-signature.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Core } from '../../core/core.ts'
import type { Knock } from '../../core/endpoint.ts'
import type { Visitor } from './door.ts'

const ACCEPT_SIGNATURE =
  'sig1=("@method" "@target-uri" "@authority" "content-digest");created;expires;nonce;keyid'

const ERRORS: Record<string, string> = {
  unauthorized: 'invalid_request',
  bad_signature: 'invalid_signature',
  clock_skew: 'invalid_timestamp',
  replayed: 'invalid_nonce',
  did_unresolvable: 'invalid_did',
  did_superseded: 'invalid_did',
  gone: 'invalid_did',
}

function readClaim({ settings }: Core, knock: Knock, body: Uint8Array): HttpClaim {
  if (knock.headers.has('signature-input')) return readHttpClaim({ ...knock, body })
  const header = knock.headers.get('authorization') ?? ''
  if (!/^DIDWba /i.test(header))
    throw new Refusal('unauthorized', 'sign the request as RFC 9421 says, with a key of your DID')
  if (settings.bridges.legacyHeader) return readLegacyClaim(header, new URL(knock.url).hostname)
  const message = 'the DIDWba header binds no body, and is not accepted (bridges.legacyHeader); use RFC 9421'
  throw new Refusal('unauthorized', message)
}

export async function proveSigner(core: Core, knock: Knock, body: Uint8Array): Promise<Visitor> {
  const { limits } = core.settings
  const claim = readClaim(core, knock, body)
  checkTime(claim.input, core.clock.now(), { maxAgeMs: limits.proofAge, maxAheadMs: limits.clockAhead })
  const { known } = await core.gate.lobby.prove(claim.sender, (document) => verifyHttpClaim(claim, document))
  return { name: claim.sender, known, claim }
}

/** The headers of a 401, if the refusal is one of authentication. */
export function challengeFor(refusal: Refusal, url: string): Record<string, string> | undefined {
  const error = refusal instanceof UnlistedKey ? 'invalid_verification_method' : ERRORS[refusal.code]
  if (error === undefined) return undefined
  const why = refusal.message.slice(0, 300).replace(/[^ !#-[\]-~]/g, "'")
  return {
    'www-authenticate': `DIDWba realm="${new URL(url).hostname}", error="${error}", error_description="${why}"`,
    'accept-signature': ACCEPT_SIGNATURE,
  }
}
