// What peers send. A target does all that a node does with such a thing, with a signature that holds where that comes first.
import * as vc from '../../did/credential/index.ts'
import { documentUrl, fingerprintOf, hostedDid, isDid, parseHostedDid } from '../../did/did.ts'
import { DidDocument, keyDocument, keyOfDid } from '../../did/document.ts'
import { ed25519 } from '../../did/ed25519.ts'
import { readHttpClaim, readLegacyClaim, signHttp, verifyHttpClaim } from '../../did/http-signature.ts'
import { canonicalize, isObject, type Json, parseJson } from '../../did/json.ts'
import { checkTime, parseSignatureInput } from '../../did/message-signature.ts'
import { addProof } from '../../did/proof.ts'
import { toMultikey } from '../../did/public-key.ts'
import { seedSigner } from '../../did/signer.ts'
import { draftDocument, readMultikey } from '../../node/identity/own-document.ts'
import { formatCredentialRule, parseCredentialRule } from '../../protocol/credential-rule.ts'
import { type Envelope, frame, readEnvelope, SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { checkContent, readOriginClaim, signOrigin, verifyOrigin } from '../../protocol/origin-proof.ts'
import { compileSchema } from '../../protocol/schema/index.ts'
import { readShape } from '../../protocol/shape.ts'
import { findDroppedLimit, Grant, grantOperation } from '../../protocol/spaces/grant.ts'
import type { Mutator } from './mutate.ts'

export interface Target {
  make(mutator: Mutator): Promise<string> | string
  read(input: string): unknown
}

const NOW = Date.parse('2030-01-01T00:00:00Z')
const seed = new Uint8Array(32).fill(7)
const key = toMultikey(ed25519.keyPair(seed).publicKey)
const did = `did:key:${key}`
const signer = seedSigner(seed, `${did}#${key}`)
const document = new DidDocument(did, keyDocument(did))
const times = { created: NOW / 1000, expires: NOW / 1000 + 300, nonce: 'n' }
const window = { maxAgeMs: 300_000, maxAheadMs: 60_000 }

const envelope: Envelope = {
  method: 'anpnode.task.submit',
  meta: {
    profile: 'p',
    security_profile: SECURITY_PROFILE,
    sender_did: did,
    target: { kind: 'agent', did },
    operation_id: 'o',
    created_at: '2030-01-01T00:00:00Z',
  },
  body: { task_id: 't', input: { a: [1.5, 'é\n', null, 1e21] } },
}
envelope.auth = await signOrigin(envelope, signer, times)
const request = JSON.stringify(frame(envelope, '1'))
const http = { method: 'POST', url: 'https://a.test/rpc?x=1', body: '{}' }
const headers = {
  ...(await signHttp(http, signer, times)),
  authorization: `DIDWba v="1.1", did="${did}", nonce="n", timestamp="2030-01-01T00:00:00Z", verification_method="${key}", signature="AA"`,
}

const hosted = hostedDid('wba', 'https://a.test:8443/x', readMultikey(key).fingerprint)
const drafts = [hosted, 'did:web:a.test'].map((id) =>
  draftDocument({
    did: id,
    url: 'https://a.test:8443/x',
    keys: { root: key, signing: key },
    predecessor: undefined,
  }),
)

const LIST = 'https://a.test/status/1'
const period = { validFromMs: NOW, validUntilMs: NOW + 1e6 }
const draft = {
  id: 'urn:x:1',
  type: 'Member',
  issuer: did,
  subject: did,
  claims: { level: 3 },
  ...period,
  status: [{ purpose: 'revocation' as const, url: LIST, index: 5 }],
}
const credentials = await Promise.all(
  vc.CREDENTIAL_FORMATS.map((format) => vc.signCredential(draft, format, signer, NOW)),
)
const presentations = await Promise.all(
  vc.CREDENTIAL_FORMATS.map((format, at) =>
    vc.signPresentation(
      { holder: did, credentials: credentials.slice(at, at + 1), nonce: 'n', ...period },
      format,
      signer,
      NOW,
    ),
  ),
)
const list = await vc.signStatusList(
  {
    url: LIST,
    issuer: did,
    purpose: 'revocation',
    encoded: vc.encodeList(new Uint8Array(16_384)),
    ttlMs: 1000,
    ...period,
  },
  signer,
  NOW,
)
const [entry] = vc.readCredential(credentials[0] as Json).status as [vc.StatusEntry]

/** A JWT is damaged inside its encoding. */
function secured(mutator: Mutator, given: Json): string {
  if (typeof given !== 'string' || mutator.below(8) === 0) return mutator.document(JSON.stringify(given))
  const [parts, at] = [given.split('.'), mutator.below(4) === 0 ? 0 : 1]
  parts[at] = Buffer.from(
    mutator.document(Buffer.from(parts[at] as string, 'base64url').toString()),
  ).toString('base64url')
  return JSON.stringify(parts.join('.'))
}

const RULE = `credential:Member@${hosted},level>=2,region=eu`
const digest = `sha-256:${'A'.repeat(43)}`
const grant = Grant.parse({
  type: 'Grant',
  version: '1',
  issuer: did,
  audience: hosted,
  owner: did,
  space: digest,
  name: 'a/b',
  actions: ['read', 'write'],
  issuedAt: '2030-01-01T00:00:00Z',
  expiresAt: '2030-01-02T00:00:00Z',
  purpose: 'p',
  require: [RULE, 'domain:a.test'],
  parent: digest,
  nonce: 'n',
})

const typed = {
  schema: {
    $defs: {
      node: {
        type: 'object',
        properties: { next: { $ref: '#/$defs/node' }, n: { type: 'integer', minimum: 0, multipleOf: 0.5 } },
      },
    },
    type: 'object',
    required: ['a'],
    properties: {
      a: { type: 'string', pattern: '^(a+|[b-d]{1,3}\\d|\\p{L})*$', minLength: 1, format: 'date' },
      b: {
        type: 'array',
        prefixItems: [{ const: 1 }],
        items: { enum: [1, 'x', {}] },
        uniqueItems: true,
        contains: { not: false },
      },
      c: {
        anyOf: [{ $ref: '#/$defs/node' }, { oneOf: [{ type: 'null' }, { allOf: [true] }] }],
        if: { required: ['n'] },
        else: {},
      },
    },
    patternProperties: { '^x-': { maxProperties: 2 } },
    propertyNames: { maxLength: 9 },
    dependentRequired: { a: ['b'] },
    additionalProperties: false,
  },
  value: { a: 'aab1', b: [1, 'x'], c: { next: { n: 2 } }, 'x-y': {} },
}

export const WIRE: Record<string, Target> = {
  json: {
    make: (mutator) => mutator.text(request),
    read(text) {
      const once = canonicalize(parseJson(text))
      if (canonicalize(parseJson(once)) !== once) throw new Error('the canonical text is no fixed point')
    },
  },
  envelope: {
    make: (mutator) => mutator.document(request),
    read(text) {
      const got = readEnvelope(parseJson(text))
      const claim = readOriginClaim(got)
      checkTime(claim.input, NOW, window)
      verifyOrigin(got, claim, document)
      checkContent(got, claim)
      if (canonicalize(got) !== canonicalize(envelope)) throw new Error('a changed envelope verifies')
    },
  },
  'signature input': {
    make: (mutator) => mutator.text(envelope.auth?.origin_proof.signatureInput as string),
    read: (text) => checkTime(parseSignatureInput(text), NOW, window),
  },
  'HTTP signature': {
    make(mutator) {
      const name = mutator.pick(Object.keys(headers)) as 'authorization'
      return JSON.stringify({ ...headers, [name]: mutator.text(headers[name]).replace(/[^ -\xff]/g, '') })
    },
    read(text) {
      const given = new Map<string, string>(Object.entries(JSON.parse(text)))
      const claim =
        given.get('authorization') === headers.authorization
          ? readHttpClaim({
              ...http,
              body: Buffer.from(http.body),
              headers: { get: (name) => given.get(name) ?? null },
            })
          : readLegacyClaim(given.get('authorization') as string, 'a.test')
      verifyHttpClaim(claim, document)
    },
  },
  DID: {
    make: (mutator) => mutator.text(mutator.pick([did, hosted, 'did:web:a.test%3A8443:x:y'])),
    read(text) {
      parseHostedDid(text)
      fingerprintOf(text)
      if (isDid(text)) return text.startsWith('did:key:') ? keyOfDid(text) : new URL(documentUrl(text))
    },
  },
  'DID document': {
    async make(mutator) {
      const sound = mutator.pick(drafts)
      const root = { keyId: `${sound.id as string}#root`, sign: (bytes: Uint8Array) => signer.sign(bytes) }
      const damaged = mutator.json(sound)
      const isSigned = isObject(damaged) && !JSON.stringify(damaged).includes('\\ud') && mutator.below(3) > 0
      return isSigned
        ? JSON.stringify(await addProof(damaged, root, NOW))
        : mutator.document(JSON.stringify(await addProof(sound, root, NOW)))
    },
    read(text) {
      const id = text.includes('did:web') ? 'did:web:a.test' : hosted
      new DidDocument(id, parseJson(text)).key(`${id}#root`, 'assertionMethod')
    },
  },
  credential: {
    make: (mutator) => secured(mutator, mutator.pick(credentials)),
    async read(text) {
      const credential = vc.readCredential(parseJson(text))
      vc.nameOf(credential)
      vc.checkValidity(credential, NOW, 60_000)
      for (const one of credential.status) vc.isSet(new Uint8Array(16_384), one)
      await vc.verifyCredentialSignature(credential, document)
    },
  },
  presentation: {
    make: (mutator) => secured(mutator, mutator.pick(presentations)),
    read: (text) =>
      vc.isPresentation(parseJson(text)) &&
      vc.verifyPresentationSignature(vc.readPresentation(parseJson(text)), document),
  },
  'status list': {
    make: (mutator) => mutator.document(JSON.stringify(list)),
    read: async (text) =>
      vc.isSet(await vc.expandList(vc.readStatusList(text, LIST).encoded, 2 ** 24), entry),
  },
  grant: {
    make: (mutator) => mutator.document(JSON.stringify(grant)),
    read(text) {
      const got = readShape(Grant, parseJson(text), 'the grant')
      return [grantOperation(got), findDroppedLimit(grant, got), findDroppedLimit(got, grant)]
    },
  },
  rule: {
    make: (mutator) => `credential:${mutator.text(RULE.slice(11))}`,
    read: (text) => formatCredentialRule(parseCredentialRule(text)),
  },
  schema: {
    make: (mutator) =>
      JSON.stringify(
        mutator.below(3) === 0
          ? { ...typed, value: mutator.json(typed.value) }
          : { ...typed, schema: mutator.json(typed.schema) },
      ),
    read(text) {
      const { schema, value } = parseJson(text) as Record<'schema' | 'value', Json>
      return compileSchema(schema)(value)
    },
  },
}
