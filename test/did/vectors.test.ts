import { describe, expect } from 'vitest'
import { documentUrl, hostedDid } from '../../did/did.ts'
import { hashText } from '../../did/digest.ts'
import { DidDocument, keyDocument } from '../../did/document.ts'
import { fromBase58, fromBase64url, fromMultibase } from '../../did/encoding.ts'
import { canonicalize, parseJson } from '../../did/json.ts'
import { checkTime, contentDigest, parseSignatureInput, signatureBase } from '../../did/message-signature.ts'
import { addProof, signingInput, verifyProof } from '../../did/proof.ts'
import { ed25519Fingerprint, readPublicKey, toMultikey } from '../../did/public-key.ts'
import { resolveDid } from '../../did/resolve.ts'
import { seedSigner } from '../../did/signer.ts'
import { vector, vectorTest, vectorText } from '../support/shared.ts'
import { onEachBackend, refusalOf, withoutProof } from './fixtures.ts'

function alice() {
  const { testPrivateKeyHex, document } = vector('anp/did-e1.json')
  const seed = Buffer.from(testPrivateKeyHex, 'hex')
  const signer = seedSigner(seed, `${document.id}#key-1`)
  return { seed, signer, document: new DidDocument(document.id, document) }
}

function signingInputHex(signed: any) {
  const { proofValue: _, ...options } = signed.proof
  return signingInput(options, withoutProof(signed)).toString('hex')
}

function baseOfRequest({ method, url, headers }: any) {
  const input = parseSignatureInput(headers['Signature-Input'])
  const values: Record<string, string> = {
    '@method': method,
    '@target-uri': url,
    '@authority': new URL(url).host,
    'content-digest': headers['Content-Digest'],
  }
  const components = input.components.map((name): [string, string] => [name, values[name] as string])
  return { input, base: signatureBase(components, input.text) }
}

const signatureIn = (header: string) => Buffer.from(header.split(':')[1] as string, 'base64')

onEachBackend((backend) => {
  vectorTest('did-e1: the DID, its URL and its form A proof are reproduced', async () => {
    const { document, url, thumbprintInput, signingInputHex: hex } = vector('anp/did-e1.json')
    const { seed, signer } = alice()
    const { publicKey } = backend().keyPair(seed)
    const fingerprint = ed25519Fingerprint(publicKey)
    const createdMs = Date.parse(document.proof.created)

    expect(fingerprint).toBe(hashText(thumbprintInput))
    expect(hostedDid('wba', 'https://example.com/agents/alice', fingerprint)).toBe(document.id)
    expect(documentUrl(document.id)).toBe(url)
    expect(toMultikey(publicKey)).toBe(document.verificationMethod[0].publicKeyMultibase)
    expect(signingInputHex(document)).toBe(hex)
    expect(await addProof(withoutProof(document), signer, createdMs, 'base64url')).toEqual(document)
    expect(alice().document).toMatchObject({
      selfCertified: true,
      signedBy: fingerprint,
      signedAtMs: createdMs,
    })
  })

  vectorTest('did-e1-multibase: a form B document verifies, and each key serves only its purposes', () => {
    const { document: json } = vector('anp/did-e1-multibase.json')
    const document = new DidDocument(json.id, json)

    expect(document.selfCertified).toBe(true)
    expect(document.service('ANPMessageService')).toBe('https://messages-wba.example/anp')
    expect(document.key(`${json.id}#auth-jwk`, 'authentication').curve).toBe('Ed25519')
    for (const [name, purpose] of [
      ['auth-jwk', 'assertionMethod'],
      ['assertion-only', 'authentication'],
      ['device-a-ka', 'authentication'],
    ] as const) {
      expect(refusalOf(() => document.key(`${json.id}#${name}`, purpose)).code).toBe('bad_signature')
    }
  })

  vectorTest('object-proof: reproduced and verified', async () => {
    const { object, signingInputHex: hex } = vector('anp/object-proof.json')
    const { signer, document } = alice()

    expect(signingInputHex(object)).toBe(hex)
    expect(await addProof(withoutProof(object), signer, Date.parse(object.proof.created))).toEqual(object)
    expect(() => document.verify(object, 'it')).not.toThrow()
  })

  vectorTest(
    'rotation: the successor is valid; the old document is deactivated, though its proof holds',
    () => {
      const { old, new: successor } = vector('anp/rotation.json')

      expect(new DidDocument(old.successorDid, successor).selfCertified).toBe(true)
      expect(refusalOf(() => new DidDocument(old.id, old)).code).toBe('gone')
      const { key } = verifyProof(old, () => readPublicKey(old.verificationMethod[0]), 'document')
      expect(old.id).toBe(`did:wba:example.com:users:alice:e1_${key.fingerprint}`)
    },
  )

  vectorTest('http-request: the digest, the signature base and the signature are reproduced', async () => {
    const request = vector('anp/http-request.json')
    const { signer, document } = alice()
    const { input, base } = baseOfRequest(request)
    const signature = signatureIn(request.headers.Signature)

    expect(contentDigest(request.body)).toBe(request.headers['Content-Digest'])
    expect(base.toString()).toBe(request.signatureBase)
    expect(Buffer.from(await signer.sign(base))).toEqual(signature)
    expect(document.key(input.keyId, 'authentication').verify(signature, base)).toBe(true)
  })

  vectorTest('http-policy: every input parses to the base that was signed', () => {
    const { document: json, cases } = vector('anp/http-policy.json')
    const document = new DidDocument(json.id, json)

    expect(cases).toHaveLength(13)
    for (const request of cases) {
      const { input, base } = baseOfRequest(request)
      const key = document.key(input.keyId, 'authentication')
      expect(key.verify(signatureIn(request.headers.Signature), base), request.id).toBe(true)
    }
  })

  vectorTest('rfc9421-ed25519: the signature base and the signature are reproduced', () => {
    const { key, request, signatureBase: expected } = vector('standards/rfc9421-ed25519.json')
    const { headers } = request
    // ANP fixes the label, which is not part of what is signed.
    const input = parseSignatureInput(headers['signature-input'].replace('sig-b26=', 'sig1='))
    const path = request.target.split('?')[0]
    const values = { ...headers, '@method': request.method, '@path': path, '@authority': headers.host }
    const base = signatureBase(
      input.components.map((name) => [name, values[name]]),
      input.text,
    )
    const signature = signatureIn(headers.signature)

    expect(base.toString()).toBe(expected)
    expect(Buffer.from(backend().keyPair(Buffer.from(key.d, 'base64url')).sign(base))).toEqual(signature)
    expect(readPublicKey({ type: 'JsonWebKey', publicKeyJwk: key }).verify(signature, base)).toBe(true)
  })

  vectorTest('eddsa-jcs-2022: reproduced and verified', async () => {
    const { keyPair, unsigned, proofConfig, signed, ...steps } = vector('standards/eddsa-jcs-2022.json')
    const seed = (fromMultibase(keyPair.privateKeyMultibase) as Uint8Array).subarray(2)
    const signer = seedSigner(seed, proofConfig.verificationMethod)
    const did = `did:key:${keyPair.publicKeyMultibase}`

    expect(canonicalize(unsigned)).toBe(steps.canonicalDocument)
    expect(canonicalize(proofConfig)).toBe(steps.canonicalProofConfig)
    expect(signingInputHex(signed)).toBe(steps.hashDataHex)
    expect(await addProof(unsigned, signer, Date.parse(proofConfig.created))).toEqual(signed)
    expect(() => new DidDocument(did, keyDocument(did)).verify(signed, 'it')).not.toThrow()
  })

  vectorTest('did-key-ed25519: each seed gives its key and its DID', async () => {
    const { keys, document } = vector('standards/did-key-ed25519.json')

    expect(keys).toHaveLength(5)
    for (const { did, seedHex, publicKeyBase58, publicKeyJwk } of keys) {
      const { publicKey } = backend().keyPair(Buffer.from(seedHex, 'hex'))
      expect([...publicKey]).toEqual([
        ...(fromBase58(publicKeyBase58) ?? fromBase64url(publicKeyJwk.x) ?? []),
      ])
      expect(`did:key:${toMultikey(publicKey)}`).toBe(did)
    }
    const { id, verificationMethod, authentication, assertionMethod } = document
    const resolved = await resolveDid(id, () => Promise.reject(new Error('a did:key needs no fetch')))
    expect(resolved.json).toMatchObject({ id, verificationMethod, authentication, assertionMethod })
    expect(resolved.selfCertified).toBe(true)
  })
})

vectorTest('did-k1: verifies with its proof, and resolves without one but then proves nothing', () => {
  const { document, url, signingInputHex: hex } = vector('anp/did-k1.json')

  expect(documentUrl(document.id)).toBe(url)
  expect(signingInputHex(document)).toBe(hex)
  expect(new DidDocument(document.id, document).selfCertified).toBe(true)
  expect(new DidDocument(document.id, withoutProof(document)).selfCertified).toBe(false)
  expect(new DidDocument(document.id, { ...document, service: [] }).selfCertified).toBe(false)
  const keyless = { ...document, authentication: [] }
  expect(refusalOf(() => new DidDocument(document.id, keyless)).code).toBe('did_unresolvable')
})

vectorTest('http-policy: the time rules admit what the vector admits', () => {
  const { now, policy, cases } = vector('anp/http-policy.json')
  const window = { maxAgeMs: policy.maxAgeSeconds * 1000, maxAheadMs: policy.futureSkewSeconds * 1000 }
  // These are refused for what they leave unsigned, which is no matter of time.
  const coverage = ['missing_target', 'missing_method', 'body_digest_not_signed']
  const timed = cases.filter(({ id }: any) => !coverage.includes(id))

  expect(timed).toHaveLength(10)
  for (const { id, headers, accepted } of timed) {
    const check = () => checkTime(parseSignatureInput(headers['Signature-Input']), now * 1000, window)
    if (accepted) expect(check, id).not.toThrow()
    else expect(refusalOf(check).code, id).toBe('clock_skew')
  }
})

describe('rfc8785', () => {
  for (const name of ['arrays', 'french', 'structures', 'unicode', 'values', 'weird']) {
    vectorTest(name, () => {
      const input = vectorText(`standards/rfc8785/${name}.input.json`)
      const output = vectorText(`standards/rfc8785/${name}.output.json`)

      expect(canonicalize(JSON.parse(input))).toBe(output)
      expect(canonicalize(parseJson(output))).toBe(output)
      // This input has more digits than a double holds, in order to show rounding.
      if (name === 'values') expect(refusalOf(() => parseJson(input)).code).toBe('inexact_number')
      else expect(canonicalize(parseJson(input))).toBe(output)
    })
  }

  vectorTest('numbers', () => {
    const numbers = vector('standards/rfc8785/numbers.json')

    expect(numbers).toHaveLength(7)
    for (const { ieee754Hex, expected } of numbers) {
      expect(canonicalize(Buffer.from(ieee754Hex, 'hex').readDoubleBE())).toBe(expected)
    }
  })
})
