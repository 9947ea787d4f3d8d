import { createECDH, hash } from 'node:crypto'
import { contexts as credentialContexts } from '@digitalbazaar/credentials-context'
import { DataIntegrityProof } from '@digitalbazaar/data-integrity'
import * as Ed25519Multikey from '@digitalbazaar/ed25519-multikey'
import { createSignCryptosuite, createVerifyCryptosuite } from '@digitalbazaar/eddsa-jcs-2022-cryptosuite'
import * as vc from '@digitalbazaar/vc'
import * as bitstringLists from '@digitalbazaar/vc-bitstring-status-list'
import * as lists2021 from '@digitalbazaar/vc-status-list'
import { bytesToMultibase, createJWS, EdDSASigner, ES256KSigner, ES256Signer } from 'did-jwt'
import { createVerifiableCredentialJwt, createVerifiablePresentationJwt } from 'did-jwt-vc'
import type { CredentialFormat, Secured, StatusEntry } from '../../did/credential/index.ts'
import { documentUrl } from '../../did/did.ts'
import { keyDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'

// Issuers and verifiers made of other people's code: did-jwt-vc, did-jwt and Digital Bazaar's packages.

export const V1 = 'https://www.w3.org/2018/credentials/v1'
export const V2 = 'https://www.w3.org/ns/credentials/v2'

const CURVES = {
  Ed25519: { alg: 'EdDSA', signerOf: EdDSASigner },
  'P-256': { alg: 'ES256', signerOf: ES256Signer },
  secp256k1: { alg: 'ES256K', signerOf: ES256KSigner },
}
export type Curve = keyof typeof CURVES

/** Every format with every curve that it allows. */
export const OUTSIDE_KINDS: { format: CredentialFormat; curve: Curve }[] = [
  ...(['jwt', 'vc+jwt'] as const).flatMap((format) =>
    (Object.keys(CURVES) as Curve[]).map((curve) => ({ format, curve })),
  ),
  { format: 'eddsa-jcs-2022', curve: 'Ed25519' },
]

export interface OutsideOptions {
  /** The key is derived from it. */
  name?: string
  curve?: Curve
  format?: CredentialFormat
  /** A did:web. Without one, the issuer is a did:key. */
  did?: string | undefined
}

interface Validity {
  nowMs: number
  /** Without it, there is no end. */
  validUntilMs?: number
}

export interface OutsideCredential extends Validity {
  subject: string
  type: string
  id?: string
  claims?: JsonObject
  status?: (Pick<StatusEntry, 'purpose' | 'url' | 'index'> & { kind?: StatusEntry['kind'] })[]
}

export interface OutsideList extends Validity {
  url: string
  purpose?: StatusEntry['purpose']
  /** The indexes whose bit is set. */
  set?: number[]
  /** A StatusList2021 is VC 1.1, so it cannot be a `vc+jwt`. */
  kind?: StatusEntry['kind']
  length?: number
}

export type OutsideIssuer = Awaited<ReturnType<typeof outsideIssuer>>

export async function outsideIssuer(options: OutsideOptions = {}) {
  const { name = 'outside', curve = 'Ed25519', format = 'jwt' } = options
  const seed = new Uint8Array(hash('sha256', `${name} ${curve}`, 'buffer'))
  const edKey = await Ed25519Multikey.generate({ seed })
  const multikey: string = curve === 'Ed25519' ? edKey.publicKeyMultibase : ecdsaMultikey(curve, seed)
  const did = options.did ?? `did:key:${multikey}`
  const keyId = `${did}#${options.did === undefined ? multikey : 'key-1'}`
  const document: JsonObject = {
    '@context': ['https://www.w3.org/ns/did/v1', 'https://w3id.org/security/multikey/v1'],
    id: did,
    verificationMethod: [{ id: keyId, type: 'Multikey', controller: did, publicKeyMultibase: multikey }],
    authentication: [keyId],
    assertionMethod: [keyId],
  }
  const { alg, signerOf } = CURVES[curve]
  const jwtIssuer = { did, alg, signer: signerOf(seed) }
  const documentLoader = offlineLoader(noFetch)
  const suite = (nowMs: number) =>
    new DataIntegrityProof({
      signer: { ...edKey.signer(), id: keyId },
      cryptosuite: createSignCryptosuite(),
      date: new Date(nowMs),
    })

  /** Signs anything at all, for tokens that no library would make. */
  const signJwt = (payload: object, header: object = {}) =>
    createJWS(payload, jwtIssuer.signer, { alg, typ: 'JWT', ...header })

  async function secure(unsigned: any, { nowMs, validUntilMs }: Validity): Promise<Secured> {
    const [from, until] =
      unsigned['@context'][0] === V1 ? ['issuanceDate', 'expirationDate'] : ['validFrom', 'validUntil']
    const credential = { ...unsigned, issuer: did, [from]: new Date(nowMs).toISOString() }
    if (validUntilMs !== undefined) credential[until] = new Date(validUntilMs).toISOString()
    // did-jwt-vc moves the subject's id to sub, and then refuses an empty subject, unless sub is given.
    const { id: sub, ...claims } = credential.credentialSubject
    const kept = Object.keys(claims).length === 0 ? { sub } : {}
    if (format === 'jwt') return createVerifiableCredentialJwt({ ...credential, ...kept }, jwtIssuer)
    if (format === 'vc+jwt') return signJwt(credential, { typ: 'vc+jwt', kid: keyId })
    return vc.issue({ credential, suite: suite(nowMs), documentLoader })
  }

  return {
    did,
    keyId,
    format,
    /** For a did:web, serve this at `documentUrl`. */
    document,
    documentUrl: options.did === undefined ? undefined : documentUrl(did),
    signJwt,

    issue({ subject, type, id, claims, status = [], ...validity }: OutsideCredential) {
      const entries = status.map(({ kind = 'BitstringStatusListEntry', purpose, url, index }) => ({
        id: `${url}#${index}`,
        type: kind,
        statusPurpose: purpose,
        statusListIndex: String(index),
        statusListCredential: url,
      }))
      const unsigned = {
        '@context': [format === 'jwt' ? V1 : V2],
        ...(id !== undefined && { id }),
        type: ['VerifiableCredential', type],
        credentialSubject: { id: subject, ...claims },
        ...(entries.length > 0 && { credentialStatus: entries.length === 1 ? entries[0] : entries }),
      }
      return secure(unsigned, validity)
    },

    /** The body to serve at `url`: a bare JWT, or JSON. */
    async statusList({
      url,
      purpose = 'revocation',
      set = [],
      kind,
      length = 131_072,
      ...validity
    }: OutsideList) {
      const library = kind === 'StatusList2021Entry' ? lists2021 : bitstringLists
      const list = await library.createList({ length })
      for (const index of set) list.setStatus(index, true)
      const context = format === 'jwt' ? bitstringLists.VC_BSL_VC_V1_CONTEXT : undefined
      const unsigned = await library.createCredential({ id: url, list, statusPurpose: purpose, context })
      const secured = await secure(unsigned, validity)
      return typeof secured === 'string' ? secured : JSON.stringify(secured)
    },

    /** As holder. The credentials must be in this issuer's format. */
    async present(
      credentials: Secured[],
      { audience, nonce, nowMs }: { audience: string; nonce: string; nowMs: number },
    ): Promise<Secured> {
      const body = {
        type: ['VerifiablePresentation'],
        holder: did,
        verifiableCredential: credentials as any[],
      }
      const binding = { domain: audience, challenge: nonce }
      if (format === 'jwt')
        return createVerifiablePresentationJwt({ '@context': [V1], ...body }, jwtIssuer, binding)
      const presentation = { '@context': [V2], ...body }
      if (format === 'eddsa-jcs-2022') {
        return vc.signPresentation({ presentation, suite: suite(nowMs), documentLoader, ...binding })
      }
      const verifiableCredential = credentials.map((jwt) => ({
        '@context': V2,
        type: 'EnvelopedVerifiableCredential',
        id: `data:application/vc+jwt,${jwt as string}`,
      }))
      return signJwt(
        { ...presentation, verifiableCredential, aud: audience, nonce },
        { typ: 'vp+jwt', kid: keyId },
      )
    },
  }
}

function ecdsaMultikey(curve: Curve, seed: Uint8Array): string {
  const ecdh = createECDH(curve === 'P-256' ? 'prime256v1' : curve)
  ecdh.setPrivateKey(seed)
  const point = ecdh.getPublicKey(null, 'compressed')
  return bytesToMultibase(point, 'base58btc', curve === 'P-256' ? 'p256-pub' : 'secp256k1-pub')
}

/** Gives the JSON at a URL: a DID document or a status list. */
export type FetchJson = (url: string) => unknown

function noFetch(url: string): never {
  throw new Error(`nothing is served at ${url}`)
}

async function resolveDid(did: string, fetchJson: FetchJson): Promise<any> {
  return did.startsWith('did:key:') ? keyDocument(did) : fetchJson(documentUrl(did))
}

/** For did-jwt and did-jwt-vc. */
export function outsideResolver(fetchJson: FetchJson = noFetch) {
  return {
    resolve: async (did: string) => ({
      didDocument: await resolveDid(did, fetchJson),
      didDocumentMetadata: {},
      didResolutionMetadata: {},
    }),
  }
}

function offlineLoader(fetchJson: FetchJson) {
  async function load(url: string) {
    if (!url.startsWith('did:')) return credentialContexts.get(url) ?? fetchJson(url)
    const [did = '', fragment] = url.split('#')
    const document = await resolveDid(did, fetchJson)
    return fragment === undefined ? document : document.verificationMethod.find(({ id }: any) => id === url)
  }
  // Copies, since their suite writes to what it verifies.
  return async (url: string) => ({
    contextUrl: null,
    documentUrl: url,
    document: structuredClone(await load(url)),
  })
}

function verifierOptions(fetchJson: FetchJson) {
  return {
    suite: new DataIntegrityProof({ cryptosuite: createVerifyCryptosuite() }),
    documentLoader: offlineLoader(fetchJson),
  }
}

/** Digital Bazaar's verdict on the proof and validity of an `eddsa-jcs-2022` credential, status aside. */
export function bazaarVerify(
  credential: Secured,
  fetchJson: FetchJson,
  nowMs: number,
): Promise<{ verified: boolean; error?: unknown }> {
  return vc.verifyCredential({
    credential: structuredClone(credential),
    now: new Date(nowMs),
    checkStatus: async () => ({ verified: true }),
    ...verifierOptions(fetchJson),
  })
}

/** The same for a presentation and the credentials in it. */
export function bazaarVerifyPresentation(
  presentation: Secured,
  fetchJson: FetchJson,
  { audience, nonce, nowMs }: { audience: string; nonce: string; nowMs: number },
): Promise<{ verified: boolean; error?: unknown }> {
  return vc.verify({
    presentation: structuredClone(presentation),
    domain: audience,
    challenge: nonce,
    now: new Date(nowMs),
    checkStatus: async () => ({ verified: true }),
    ...verifierOptions(fetchJson),
  })
}

/**
 * Whether each purpose's bit is set, by Digital Bazaar's `checkStatus`, which verifies the lists too.
 * It takes no clock, so the lists must be valid by `Date`: under a test clock, call `vi.setSystemTime`.
 */
export async function bazaarCheckStatus(
  secured: Secured,
  fetchJson: FetchJson,
): Promise<Record<string, boolean>> {
  const result = await bitstringLists.checkStatus({
    credential: dataModelOf(secured),
    ...verifierOptions(fetchJson),
  })
  if (!result.verified) throw result.error
  return Object.fromEntries(
    result.results.map((one: any) => [one.credentialStatus.statusPurpose, one.status]),
  )
}

function dataModelOf(secured: Secured) {
  if (typeof secured !== 'string') return secured
  const payload = JSON.parse(Buffer.from(secured.split('.')[1] ?? '', 'base64url').toString())
  return payload.vc === undefined ? payload : { ...payload.vc, issuer: payload.iss }
}
