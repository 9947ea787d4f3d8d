import { hash } from 'node:crypto'
import { afterEach, beforeEach, describe, vi } from 'vitest'
import { hostedDid } from '../../did/did.ts'
import { DidDocument, keyDocument } from '../../did/document.ts'
import { type Ed25519, ed25519, loadNoble, loadSodium } from '../../did/ed25519.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { ed25519Fingerprint, toMultikey } from '../../did/public-key.ts'
import { Refusal } from '../../did/refusal.ts'
import { type Signer, seedSigner } from '../../did/signer.ts'

export const NOW_MS = Date.UTC(2026, 8, 1)

/** The encoding of the curve's neutral element, for which anyone can sign. */
export const IDENTITY_POINT = Buffer.from('01'.padEnd(64, '0'), 'hex')

/** The refusal that `run` throws. Anything else that it throws or returns fails the test. */
export function refusalOf(run: () => unknown): Refusal {
  try {
    run()
  } catch (error) {
    if (error instanceof Refusal) return error
    throw error
  }
  throw new Error('expected a refusal, but it was accepted')
}

/** Declares the tests once for each backend, with all signing and verifying routed to it. */
export function onEachBackend(declare: (backend: () => Ed25519) => void) {
  for (const [name, backend] of [
    ['sodium', loadSodium()],
    ['noble', loadNoble()],
  ] as const) {
    describe.skipIf(backend === undefined && !process.env.CI)(`on ${name}`, () => {
      beforeEach(() => {
        if (backend === undefined) throw new Error('sodium-native does not load')
        vi.spyOn(ed25519, 'keyPair').mockImplementation((seed) => backend.keyPair(seed))
        vi.spyOn(ed25519, 'verify').mockImplementation((...given) => backend.verify(...given))
      })
      afterEach(() => void vi.restoreAllMocks())
      declare(() => backend as Ed25519)
    })
  }
}

export function keyNamed(name: string) {
  const seed = sha256(name)
  const { publicKey } = ed25519.keyPair(seed)
  const multikey = toMultikey(publicKey)
  return { seed, publicKey, multikey, did: `did:key:${multikey}`, fingerprint: ed25519Fingerprint(publicKey) }
}

export interface Party {
  did: string
  json: JsonObject
  document: DidDocument
  signer: Signer
  root: Signer
  rootDid: string
  signingDid: string
}

/** An identity at `<name>.example`. `keys` names other keys than its own, for rotations and forgeries. */
export async function party(
  name: string,
  method: 'wba' | 'web' | 'key' = 'wba',
  keys: { root?: string; signing?: string; unsigned?: boolean } = {},
): Promise<Party> {
  const rootKey = keyNamed(keys.root ?? `${name} root`)
  if (method === 'key') {
    const { did, seed, multikey } = rootKey
    const json = keyDocument(did)
    const signer = seedSigner(seed, `${did}#${multikey}`)
    return {
      did,
      json,
      document: new DidDocument(did, json),
      signer,
      root: signer,
      rootDid: did,
      signingDid: did,
    }
  }
  const signingKey = keyNamed(keys.signing ?? `${name} signing`)
  const did = hostedDid(method, `https://${name}.example`, rootKey.fingerprint)
  const root = seedSigner(rootKey.seed, `${did}#root`)
  const signer = seedSigner(signingKey.seed, `${did}#key-1`)
  const unsigned = {
    '@context': ['https://www.w3.org/ns/did/v1'],
    id: did,
    verificationMethod: [
      { id: root.keyId, type: 'Multikey', controller: did, publicKeyMultibase: rootKey.multikey },
      { id: signer.keyId, type: 'Multikey', controller: did, publicKeyMultibase: signingKey.multikey },
    ],
    authentication: [signer.keyId, root.keyId],
    assertionMethod: [signer.keyId, root.keyId],
  }
  const json = keys.unsigned ? unsigned : await addProof(unsigned, root, NOW_MS, 'base64url')
  const document = new DidDocument(did, json)
  return { did, json, document, signer, root, rootDid: rootKey.did, signingDid: signingKey.did }
}

export function withoutProof(signed: JsonObject): JsonObject {
  const { proof: _, ...unsigned } = signed
  return unsigned
}

/** Copies of a value, each with one leaf changed, one member removed or one added, by dotted path. */
export function* alterations(value: any, path = ''): Generator<[path: string, altered: any]> {
  if (typeof value !== 'object' || value === null) {
    yield [path, typeof value === 'string' ? value.slice(0, -1) + (value.endsWith('1') ? '2' : '1') : !value]
    return
  }
  const isList = Array.isArray(value)
  yield [`${path}+`, isList ? [...value, 'added'] : { ...value, x_added: true }]
  for (const key of Object.keys(value)) {
    const inner = path === '' ? key : `${path}.${key}`
    const { [key]: _, ...rest } = value
    yield [`${inner}-`, isList ? Object.values(rest) : rest]
    for (const [at, altered] of alterations(value[key], inner)) {
      yield [at, isList ? value.with(Number(key), altered) : { ...value, [key]: altered }]
    }
  }
}

export function sha256(text: string) {
  return hash('sha256', text, 'buffer')
}

/** A party's document with other members, signed again by its root. */
export function amended(
  { json, root }: Party,
  changes: JsonObject,
  signer: Signer = root,
): Promise<JsonObject> {
  return addProof({ ...withoutProof(json), ...changes }, signer, NOW_MS + 1000, 'base64url')
}
