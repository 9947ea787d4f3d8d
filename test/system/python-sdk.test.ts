import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { documentUrl } from '../../did/did.ts'
import { alterations } from '../did/fixtures.ts'
import { createSandbox, type Daemon, Sandbox, until } from '../support/processes.ts'
import { createAgent, createWorker, PYTHONS, type Sdk, serve, startSdk } from './python/sdk.ts'

// Canonicalizers part ways on escapes, exponents, and keys that UTF-16 and code points sort differently.
const INPUT = { text: 'é "中"\n\u2028\u007f', '😀': [1e21, 1e-7, 0.1, -5], '\ufb33': null }
const PRICE = '0.05 USD'

if (PYTHONS.length === 0) {
  test('the Python SDK is at hand', ({ skip }) => {
    skip(!process.env.CI, 'set TEST_PYTHONS to interpreters that have the anp package, separated by colons')
    expect.fail('CI must set TEST_PYTHONS')
  })
}

describe.each(PYTHONS)('the Python SDK in %s', (python) => {
  let sandbox: Sandbox
  let sdk: Sdk
  let version: string
  let node: Daemon
  let document: any

  beforeAll(async () => {
    sandbox = new Sandbox()
    sdk = startSdk(python)
    version = await sdk.call('sdk_version')
    expect(['0.9.2', '1.0.7']).toContain(version)
    node = await sandbox.start('node')
    for (const [name, command] of [
      ['echo', 'cat'],
      ['slow', 'sleep 0.5; echo done'],
    ] as const) {
      const added = await node.run([
        'offer',
        'add',
        name,
        '--exec',
        command,
        '--price',
        PRICE,
        '--allow',
        'anyone',
      ])
      expect(added.status, added.stderr).toBe(0)
    }
    document = await sdk.call('resolve', node.did, node.url)
  })

  afterAll(async () => {
    sdk.stop()
    await sandbox.clear()
  })

  async function expectObjectHolds(signed: any, issuer = document) {
    expect(await sdk.call('verify_object', signed, issuer)).toBe(issuer.id)
    for (const [path, altered] of alterations(signed)) {
      await expect(sdk.call('verify_object', altered, issuer), path).rejects.toThrow(/^ObjectProofError/)
    }
  }

  async function expectRequestHolds(text: string, method: string) {
    expect(await sdk.call('verify_request', text, document)).toBe(method)
    const request = JSON.parse(text)
    const { params } = request
    const forgeries = [
      { ...request, method: 'anpnode.task.cancel' },
      ...[...alterations(params.body)].map(([, body]) => ({ ...request, params: { ...params, body } })),
      {
        ...request,
        params: { ...params, meta: { ...params.meta, target: { kind: 'agent', did: node.did } } },
      },
    ].map((forgery) => JSON.stringify(forgery))
    for (const forgery of [...forgeries, text.replace('nonce=\\"', 'nonce=\\"0')]) {
      await expect(sdk.call('verify_request', forgery, document)).rejects.toThrow(
        /^(\w+ProofError|InvalidSignature):/,
      )
    }
  }

  async function expectDocumentHolds(did: string, origin: string) {
    const resolved = await sdk.call('resolve', did, origin)
    expect(resolved.id).toBe(did)
    let served = resolved
    const mirror = await serve(() => served)
    expect(await sdk.call('resolve', did, mirror.url)).toEqual(resolved)
    for (const [path, altered] of alterations(resolved)) {
      // A did:web needs no proof, and the SDK's decoder overlooks the spare bits in the last base64 character.
      if (path === 'proof.proofValue' || (path === 'proof-' && did.startsWith('did:web:'))) continue
      // The SDK hashes the document's own context in place of the proof's copy.
      if (path.startsWith('proof.@context')) continue
      served = altered
      await expect(sdk.call('resolve', did, mirror.url), path).rejects.toThrow(/^(ValueError|KeyError):/)
    }
    return resolved
  }

  const description = async (origin: string) => (await fetch(`${origin}/ad.json`)).json()
  const post = (text: string) => sdk.call('post', `${node.url}/anp`, text)

  describe('reads our', () => {
    test('documents during a grace period and after a new root', async () => {
      const rotating = await sandbox.start('rotating')
      await rotating.must('key', 'rotate')
      const inGrace = await sdk.call('resolve', rotating.did, rotating.url)
      await expectObjectHolds(await description(rotating.url), inGrace)

      const { did } = await rotating.must('key', 'rotate', '--root')
      const successor = await sdk.call('resolve', did, rotating.url)
      await expectObjectHolds(await description(rotating.url), successor)
      if (version === '0.9.2') return
      const last = await (await fetch(documentUrl(rotating.did).replace('https:', 'http:'))).json()
      expect(await sdk.call('follow', rotating.did, [last, successor])).toEqual({
        did,
        assurance: 'verified',
      })
    })

    test('DID document, and refuses it altered', async () => {
      const { proof } = await expectDocumentHolds(node.did, node.url)
      expect(proof.proofValue).toMatch(/^[\w-]{86}$/)
    })

    test('multibase document proof, from 1.0.7 on', async () => {
      const other = await createSandbox().start('node', [], { ANP_NODE_DOCUMENT_PROOF: 'multibase' })
      if (version === '0.9.2') {
        await expect(sdk.call('resolve', other.did, other.url)).rejects.toThrow(/verification failed/i)
        return
      }
      const resolved = await expectDocumentHolds(other.did, other.url)
      expect(resolved.proof['@context']).toEqual(resolved['@context'])
      await expectObjectHolds(await description(other.url), resolved)
    })

    test('did:web document', async () => {
      // 1.0.7 refuses a did:web whose host has only one label.
      const flags = ['--did-method', 'web', '--url', 'https://agent.localhost']
      const other = await createSandbox().start('node', flags, { ANP_NODE_HOST: '127.0.0.1' })
      // Its URL is a proxy's, so only its saved settings tell which port it took.
      const { port } = parse(readFileSync(join(other.home, 'anp-node.yaml'), 'utf8'))
      expect(port).toBeGreaterThan(0)
      const listensAt = `http://127.0.0.1:${port}`
      const resolved = await expectDocumentHolds('did:web:agent.localhost', listensAt)
      await expectObjectHolds(await description(listensAt), resolved)
    })

    test('description, and refuses it altered', async () => {
      const signed: any = await description(node.url)
      expect(signed.capabilities).toHaveLength(2)
      await expectObjectHolds(signed)
    })
  })

  describe.each(['e1', 'k1'] as const)('as a requester with an %s identity', (profile) => {
    async function agree(capability: string) {
      const agent = await createAgent(sdk, profile)
      expect(agent.did).toContain(`:${profile}_`)
      const body = { intent: { name: capability }, requiredCapabilities: [capability] }
      const { result, error } = await post(await agent.request(node.did, 'anp.negotiate', body))
      expect(error).toBeUndefined()
      const cited = await sdk.call('digest', result.x_terms)
      expect(cited).toBe(result.negotiationDigest)
      const task = { task_id: `${capability}-${profile}`, capability, input: INPUT, terms_digest: cited }
      const submit = (more = {}) =>
        agent.request(node.did, 'anpnode.task.submit', { ...task, ...more }, 'op-1')
      return { agent, terms: result.x_terms, task, submit }
    }

    test('agrees terms, submits, and verifies the terms and the receipt', async () => {
      const { agent, terms, task, submit } = await agree('echo')
      expect(terms).toMatchObject({ worker: node.did, requester: agent.did, price: PRICE })
      await expectObjectHolds(terms)

      const { result } = await post(await submit({ wait_ms: '30000' }))
      expect(result.state).toBe('completed')
      await expectObjectHolds(result.receipt)
      expect(result.receipt.credentialSubject).toMatchObject({
        id: agent.did,
        price: PRICE,
        termsDigest: task.terms_digest,
        requestDigest: await sdk.call('digest', task),
        inputDigest: await sdk.call('digest', INPUT),
        outputDigest: await sdk.call('digest', result.output),
      })

      const file = join(sandbox.folder, `${task.task_id}.json`)
      writeFileSync(file, JSON.stringify(await node.client.tasks.export({ id: task.task_id })))
      const verdict = (await sandbox.run(['verify', file, '--json'])).json
      expect(verdict).toMatchObject({ valid: true, signers: [{ did: node.did }, { did: agent.did }] })
    })

    test('verifies the origin proof of a pushed update', async () => {
      const { agent, submit } = await agree('slow')
      await post(await submit())
      const pushed = await until(
        () => agent.received.find((text) => text.includes('"receipt"')),
        'the update',
      )
      await expectRequestHolds(pushed, 'anpnode.task.update')
    })

    test('is refused an altered or replayed request', async () => {
      const { submit } = await agree('echo')
      const text = await submit({ task_id: `altered-${profile}` })
      const codeOf = async (sent: string) => (await post(sent)).error?.data.details.code
      expect(await codeOf(text.replace('0.1,', '0.2,'))).toBe('bad_signature')
      expect(await codeOf(text.replace('nonce=\\"', 'nonce=\\"0'))).toBe('bad_signature')
      expect(await codeOf(text)).toBeUndefined()
      expect(await codeOf(text)).toBe('replayed')
    })

    test('is refused when its document holds another key', async () => {
      const [agent, other] = [await createAgent(sdk, profile), await createAgent(sdk, profile)]
      const [{ id, controller }] = agent.document.verificationMethod
      agent.document.verificationMethod[0] = { ...other.document.verificationMethod[0], id, controller }
      const { error } = await post(await agent.request(node.did, 'anp.negotiate', { intent: {} }))
      expect(error.data.details.code).toBe('did_unresolvable')
    })
  })

  describe('as a worker', () => {
    const delegate = (url: string) => node.client.delegate(url, 'echo', INPUT, { maxPrice: PRICE })

    test('verifies our origin proofs, and we its description, terms and receipt', async () => {
      const worker = await createWorker(sdk)
      const task = await delegate(worker.url)
      expect(task).toMatchObject({ state: 'completed', output: INPUT })
      expect(worker.received).toHaveLength(2)
      await expectRequestHolds(worker.received[0] as string, 'anp.negotiate')
      await expectRequestHolds(worker.received[1] as string, 'anpnode.task.submit')

      const file = join(sandbox.folder, 'worker.json')
      writeFileSync(file, JSON.stringify(await node.client.tasks.export({ id: task.id })))
      const verdict = (await sandbox.run(['verify', file, '--json', '--signer', worker.did])).json
      expect(verdict).toMatchObject({ valid: true, signers: [{ anchor: 'pinned' }, { did: node.did }] })
    })

    test.each([
      ['description', 0],
      ['terms', 1],
      ['receipt', 2],
    ] as const)('is not believed when its %s changed after signing', async (kind, requests) => {
      const worker = await createWorker(sdk, { [kind]: (signed: object) => ({ ...signed, x_added: true }) })
      const error = await delegate(worker.url).then(
        (task) => task.error,
        (thrown: unknown) => thrown,
      )
      expect(error).toMatchObject({ message: expect.stringContaining('its signature does not match') })
      expect(worker.received).toHaveLength(requests)
    })
  })
})
