// The fixed limits that the protocol's pages state. The figures are those of the pages, and not the source's constants.
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { parseSignatureInput } from '../../did/message-signature.ts'
import { headerOf, Kind, readHead } from '../../node/core/p2p/frames.ts'
import type { Pipe } from '../../node/core/p2p/pipe.ts'
import { Manifests } from '../../protocol/attachment.ts'
import { Ask } from '../../protocol/credential-rule.ts'
import { SearchRequest } from '../../protocol/directory-search.ts'
import { readEnvelope, SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { Publication } from '../../protocol/hub.ts'
import { Head, Part } from '../../protocol/ledger.ts'
import { Changes, ChangesRequest, Listing } from '../../protocol/listing.ts'
import { Intent, NegotiateBody } from '../../protocol/negotiation.ts'
import { Price } from '../../protocol/price.ts'
import { Rating, RatingsRequest } from '../../protocol/rating.ts'
import { compileSchema } from '../../protocol/schema/index.ts'
import { Decimal, Did, Name, readShape, Time } from '../../protocol/shape.ts'
import { findFileFault, type Skill } from '../../protocol/skill.ts'
import { Grant } from '../../protocol/spaces/grant.ts'
import { RecordKey } from '../../protocol/spaces/record.ts'
import {
  FenceAnswer,
  HandoffBody,
  ListBody,
  ProposeBody,
  RequestBody,
  SearchBody,
} from '../../protocol/spaces/wire.ts'
import { Question, TaskError, TaskId, TaskStatus } from '../../protocol/task.ts'
import { Span } from '../../protocol/terms.ts'

const DID = 'did:web:a.test'
const B64U = 'A'.repeat(43)
const DIGEST = `sha-256:${B64U}`
const TIME = '2030-01-01T00:00:00Z'
const ASK = { type: 'T', issuers: [DID] }
const MOMENT = { seq: '1', at: TIME, state: 'working' }
const OFFER = { id: 'a', description: '', tags: [], price: '0', deadline: 'PT1S' }
const GRANT = {
  type: 'Grant',
  version: '1',
  issuer: DID,
  audience: DID,
  owner: DID,
  space: DIGEST,
  name: 'a',
  actions: ['read'],
  issuedAt: TIME,
  expiresAt: TIME,
  nonce: 'n',
}
const [Statement, , Payment, , Waiver] = Head.options
const Done = HandoffBody.options[3]

const text = (length: number) => 'a'.repeat(length)
const digits = (length: number) => '1'.repeat(length)
const list = (item: unknown) => (length: number) => Array.from({ length }, () => item)
const manifests = (length: number) =>
  Array.from({ length }, (_, at) => ({
    attachment_id: `a${at}`,
    mime_type: 'text/plain',
    size: '1',
    digest: { alg: 'sha-256', value_b64u: B64U },
    access_info: { object_uri: 'https://a.test/a' },
    encryption_info: { mode: 'none' },
  }))

/** A member, the most that it takes, and a value of that size. */
type Bound = [member: string, most: number, make: (size: number) => unknown]

const MEMBERS: Record<string, [z.ZodObject, ...Bound[]]> = {
  'an intent': [
    Intent,
    ['name', 256, text],
    ['description', 4000, text],
    ['intentTags', 64, list('a')],
    ['intentTags', 256, (size) => [text(size)]],
  ],
  'a negotiation': [
    NegotiateBody,
    ['negotiation_id', 256, text],
    ['requiredCapabilities', 64, list('a')],
    ['credentials', 16, list('a')],
    ['x_require', 32, list(ASK)],
  ],
  'an ask': [Ask, ['issuers', 256, list(DID)], ['conditions', 16, list({ claim: 'a', is: '=', value: '' })]],
  'a status': [
    TaskStatus,
    ['timeline', 16, list(MOMENT)],
    ['timeline', 500, (size) => [{ ...MOMENT, message: text(size) }]],
  ],
  'a question': [Question, ['text', 4000, text]],
  "a task's error": [TaskError, ['code', 40, text], ['message', 2000, text]],
  'a task or message': [z.object({ attachments: Manifests }), ['attachments', 256, manifests]],
  'a listing': [
    Listing,
    ['offers', 64, list(OFFER)],
    ['credentials', 16, list('a')],
    ['multiaddrs', 16, list('/a')],
  ],
  'a request for changes': [ChangesRequest, ['feed', 64, text]],
  'a page of changes': [Changes, ['feed', 64, text], ['entries', 1000, list({})]],
  'a search of a directory': [
    SearchRequest,
    ['text', 1000, text],
    ['tags', 16, list('a')],
    ['agents', 8, list(DID)],
  ],
  'a rating': [Rating, ['credentials', 4, list('a')]],
  'a request for ratings': [
    RatingsRequest,
    ['workers', 64, list(DID)],
    ['raters', 1024, list('aa')],
    ['raters', 12, (size) => [text(size)]],
    ['groups', 256, list(text(16))],
  ],
  'a publication': [Publication, ['former', 32, list({})], ['pages', 256, list({ path: 'a', content: {} })]],
  'a statement': [Statement, ['running', 200, list('t')], ['pages', 4000, list(DIGEST)]],
  'a payment': [Payment, ['reference', 200, text]],
  'a waiver': [Waiver, ['reason', 200, text]],
  'a page of a paper': [Part, ['lines', 500, list({})]],
  'a grant': [
    Grant,
    ['purpose', 500, text],
    ['require', 8, list('anyone')],
    ['require', 2048, (size) => [`credential:T@${DID},`.padEnd(size - 3) + 'a=b']],
    ['nonce', 64, text],
  ],
  'a request for a grant': [RequestBody, ['purpose', 500, text], ['seconds', 1_000_000_000, Number]],
  'a search of a space': [
    SearchBody,
    ['query', 8000, text],
    ['limit', 100, Number],
    ['filter', 32, (size) => ({ kinds: list('memory')(size) })],
    ['filter', 32, (size) => ({ tags: list('a')(size) })],
  ],
  'a list of a space': [ListBody, ['prefix', 300, text], ['limit', 1000, Number]],
  'a proposal': [
    ProposeBody,
    ['records', 64, (size) => [{ key: 'memory/a', salt: text(size), content: {} }]],
    ['grants', 16, list(GRANT)],
  ],
  'the end of a handoff': [Done, ['documents', 64, list({})]],
  'a fence': [FenceAnswer, ['secrets', 1000, list(B64U)]],
}

describe.for(Object.keys(MEMBERS))('in %s', (what) => {
  const [schema, ...bounds] = MEMBERS[what]!
  test.for(bounds)('%s takes %i, and is named with that figure for one more', ([member, most, make]) => {
    const alone = z.object({ [member]: schema.shape[member] })
    const read = (size: number) => () => readShape(alone, { [member]: make(size) }, what)
    expect(read(most)).not.toThrow()
    expect(read(most + 1)).toThrow(new RegExp(`${member}\\b.*\\b${most}\\b`))
  })
})

const as = (schema: z.ZodType, make: (size: number) => string) => (size: number) =>
  readShape(schema, make(size), 'it')
const request = (id: string, meta: object = {}) => ({
  jsonrpc: '2.0',
  id,
  method: 'a',
  params: { meta: { profile: 'a', security_profile: SECURITY_PROFILE, ...meta }, body: {} },
})
const signatureInput = (head: string) => (size: number) =>
  parseSignatureInput(`${`sig1=${head};keyid="`.padEnd(size - 1, 'k')}"`)
function skillWith(count: number) {
  const files = Object.fromEntries(Array.from({ length: count }, (_, at) => [`${at}.txt`, '']))
  const fault = findFileFault({ files } as Skill)
  if (fault !== undefined) throw new Error(fault)
}

test.for<[what: string, most: number, read: (size: number) => unknown]>([
  ['characters of a DID', 512, as(Did, (size) => 'did:web:'.padEnd(size, 'a'))],
  ['digits of a fraction of a second', 9, as(Time, (size) => TIME.replace('Z', `.${digits(size)}Z`))],
  ['digits of a Decimal', 15, as(Decimal, digits)],
  ['seconds of a Span', 999_999_999, as(Span, (size) => `PT${size}S`)],
  ['characters of a Name', 64, as(Name, text)],
  ['characters of a TaskId', 128, as(TaskId, text)],
  ["characters of a record's id", 200, as(RecordKey, (size) => `memory/${text(size)}`)],
  ['whole digits of a Price', 18, as(Price, (size) => `${digits(size)} USD`)],
  ['decimals of a Price', 18, as(Price, (size) => `1.${digits(size)} USD`)],
  ['letters of a currency', 12, as(Price, (size) => `1 ${'A'.repeat(size)}`)],
  ["characters of a request's id", 256, (size) => readEnvelope(request(text(size)))],
  ['characters of a text in meta', 256, (size) => readEnvelope(request('1', { operation_id: text(size) }))],
  ['characters of any signatureInput', 2048, signatureInput('("a");created=1')],
  [
    'characters of the usual signatureInput',
    2048,
    signatureInput('("@method" "@target-uri" "content-digest");created=1;expires=2;nonce="n"'),
  ],
  ['repeats in a pattern', 1000, (size) => compileSchema({ pattern: `a{${size}}` })],
  ['files of a skill', 200, skillWith],
])('the %s may be %i, and the refusal of one more says so', ([, most, read]) => {
  expect(() => read(most)).not.toThrow()
  expect(() => read(most + 1)).toThrow(new RegExp(`\\b${most}\\b`))
})

test('the head of a libp2p stream may have 16 KiB, and not a byte more', async () => {
  const read = (size: number) => {
    const parts = [headerOf(Kind.head, size), Buffer.from('{}'.padEnd(size))]
    return readHead({ read: async () => parts.shift() } as Pipe, z.object({}))
  }
  expect(await read(16_384)).toEqual({})
  await expect(read(16_385)).rejects.toThrow('does not begin as the protocol says')
})

test('a text in a body is measured in code points, and one in the envelope in UTF-16 code units', () => {
  expect(Intent.safeParse({ name: '😀'.repeat(256) }).success).toBe(true)
  expect(Intent.safeParse({ name: '😀'.repeat(257) }).success).toBe(false)
  expect(() => readEnvelope(request('😀'.repeat(128)))).not.toThrow()
  expect(() => readEnvelope(request(`${'😀'.repeat(128)}a`))).toThrow('256')
})
