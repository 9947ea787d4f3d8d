import { expect } from 'vitest'
import { DidDocument } from '../../did/document.ts'
import { type HttpClaim, readHttpClaim, readLegacyClaim, verifyHttpClaim } from '../../did/http-signature.ts'
import { checkTime } from '../../did/message-signature.ts'
import { Refusal } from '../../did/refusal.ts'
import { vector, vectorTest } from '../support/shared.ts'

const claimOf = ({ method, url, headers, body }: any) =>
  readHttpClaim({ method, url, headers: new Headers(headers), body: Buffer.from(body) })

function accepts(read: () => HttpClaim, document: any, nowS: number) {
  try {
    const claim = read()
    checkTime(claim.input, nowS * 1000, { maxAgeMs: 300_000, maxAheadMs: 60_000 })
    verifyHttpClaim(claim, new DidDocument(document.id, document))
    return true
  } catch (error) {
    if (error instanceof Refusal) return false
    throw error
  }
}

vectorTest("the SDK's signed requests are accepted and refused as its policy says", () => {
  const { cases, document, now } = vector('anp/http-policy.json')
  const verdicts = cases.map((one: any) => [one.id, accepts(() => claimOf(one), document, now)])
  expect(verdicts).toEqual(cases.map(({ id, accepted }: any) => [id, accepted]))
  expect(verdicts).toHaveLength(13)
})

vectorTest('a signed POST has the signature base of the vector, and holds for nothing else', () => {
  const request = vector('anp/http-request.json')
  const { document } = vector('anp/did-e1.json')
  expect(Buffer.from(claimOf(request).signed).toString()).toBe(request.signatureBase)
  const changes = [{}, { method: 'PUT' }, { url: `${request.url}&w=2` }, { body: `${request.body} ` }]
  expect(
    changes.map((change) => accepts(() => claimOf({ ...request, ...change }), document, 1788220800)),
  ).toEqual([true, false, false, false])
})

vectorTest('the legacy header holds for its own host only', () => {
  const { header, domain, document, now } = vector('anp/legacy-header.json')
  expect(
    [domain, 'other.example'].map((host) => accepts(() => readLegacyClaim(header, host), document, now)),
  ).toEqual([true, false])
})
