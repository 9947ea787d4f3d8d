// The SDK has no client for anp.direct.base.v1. Its identities, origin proofs and handle resolver are what it has.
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { documentUrl } from '../../did/did.ts'
import { createNode } from '../../node/index.ts'
import { type Daemon, freePort, Sandbox } from '../support/processes.ts'
import { createCertificate } from '../support/tls.ts'
import { createAgent, PYTHONS, type Sdk, startSdk } from './python/sdk.ts'

// python-sdk.test.ts says so when there are none.

const TEXT = 'é "中"\n\u2028😀'
const PAYLOAD = { '😀': [1e21, 1e-7, 0.1], '\ufb33': null }

describe.skipIf(PYTHONS.length === 0).each(PYTHONS.length > 0 ? PYTHONS : ['none'])(
  'the SDK in %s',
  (python) => {
    let sandbox: Sandbox
    let sdk: Sdk
    let node: Daemon
    let tls: string[]

    beforeAll(async () => {
      sandbox = new Sandbox()
      const { certFile, keyFile } = await createCertificate(sandbox.folder, 'example', 'example.test')
      tls = ['--tls-cert', certFile, '--tls-key', keyFile]
      sdk = startSdk(python, { SSL_CERT_FILE: certFile })
      node = await sandbox.start('node')
    })

    afterAll(async () => {
      sdk.stop()
      await sandbox.clear()
    })

    test.each(['e1', 'k1'] as const)(
      'signs messages as an %s identity, which reach the inbox once',
      async (profile) => {
        const agent = await createAgent(sdk, profile)
        const sign = (id: string, type: string, body: object): Promise<string> => {
          const meta = {
            anp_version: '1.0',
            profile: 'anp.direct.base.v1',
            security_profile: 'transport-protected',
            sender_did: agent.did,
            target: { kind: 'agent', did: node.did },
            operation_id: id,
            message_id: id,
            content_type: type,
          }
          return sdk.call('sign_request', 'direct.send', meta, body)
        }
        const post = (text: string) => sdk.call('post', `${node.url}/anp`, text)
        expect((await post(await sign('early', 'text/plain', { text: TEXT }))).error.code).toBe(2001)

        await node.client.allow.add({ what: 'messages', who: agent.did })
        const signed = await sign('one', 'text/plain', { text: TEXT, conversation_id: 'c' })
        expect((await post(signed.replace('"c"', '"d"'))).error.data.details.code).toBe('bad_signature')
        const { result } = await post(signed)
        expect(result).toMatchObject({
          accepted: true,
          message_id: 'one',
          operation_id: 'one',
          target_did: node.did,
        })
        expect(
          (await post(await sign('one', 'text/plain', { text: TEXT, conversation_id: 'c' }))).result,
        ).toEqual(result)
        await post(await sign('two', 'application/json', { payload: PAYLOAD }))

        const { items } = await node.client.messages.list({ peer: agent.did, after: '0' })
        expect(items).toMatchObject([{ text: TEXT, conversation: 'c' }, { json: PAYLOAD }])
        for (const { id } of items) {
          const { notification } = await node.client.messages.get({ id })
          const asSent = JSON.stringify({ ...notification, method: 'direct.send' })
          expect(await sdk.call('verify_request', asSent, agent.document)).toBe('direct.send')
        }
      },
    )

    test('verifies the messages that we send, and refuses them altered', async () => {
      const agent = await createAgent(sdk)
      agent.answer = (_method, { meta: { message_id, operation_id } }) => ({
        accepted: true,
        message_id,
        operation_id,
        target_did: agent.did,
        accepted_at: new Date().toISOString().replace('Z', '000+00:00'),
      })
      const files = await node.client.messageFiles.upload([{ name: 'a.txt', bytes: Buffer.from('abc') }])
      for (const content of [{ text: TEXT }, { json: PAYLOAD }, { text: TEXT, files }]) {
        const sent = await node.client.messages.send({ peer: agent.did, ...content, wait: '30s' })
        expect(sent.state, sent.error?.message).toBe('delivered')
      }
      const document = await sdk.call('resolve', node.did, node.url)
      expect(agent.received).toHaveLength(3)
      for (const text of agent.received) {
        expect(await sdk.call('verify_request', text, document)).toBe('direct.send')
        const altered = text.replace('"message_id":"', '"message_id":"0')
        await expect(sdk.call('verify_request', altered, document)).rejects.toThrow(/ProofError/)
      }
    })

    test('resolves our handle over TLS, and finds that the document points back', async () => {
      const port = await freePort()
      const flags = ['--url', 'https://example.test', '--port', String(port), '--handle', 'alice', ...tls]
      const { did, client } = await sandbox.start('named', flags, { ANP_NODE_HOST: '127.0.0.1' })
      expect((await client.node.status()).handle).toBe('alice.example.test')
      expect(await sdk.call('verify_handle', 'wba://alice.example.test', port)).toEqual({
        valid: true,
        did,
        error: null,
      })
      expect((await sdk.call('verify_handle', 'bob.example.test', port)).error).toContain('does not exist')
    })

    test('makes a handle that we resolve, unless its document claims another', async () => {
      const pages = new Map<string, unknown>()
      const resolver = await createNode({
        home: join(sandbox.folder, 'resolver'),
        listen: false,
        env: {},
        passphrase: 'a test',
        settings: { url: 'https://resolver.test', log: { level: 'silent' } },
        egress: {
          request: async ({ url }) => ({
            status: pages.has(url) ? 200 : 404,
            headers: {},
            body: Buffer.from(JSON.stringify(pages.get(url) ?? {})),
          }),
          close: async () => {},
        },
      })
      onTestFinished(() => resolver.close())
      const publish = async (label: string, claimed: string): Promise<string> => {
        const { document, url, binding } = await sdk.call('create_handle', label, 'sdk.test', claimed)
        pages.set(url, binding).set(documentUrl(document.id), document)
        return document.id
      }
      const did = await publish('carol', 'carol')
      expect((await resolver.api.peers.add({ name: 'c', peer: 'carol.sdk.test' })).did).toBe(did)
      await publish('ceo', 'intern')
      await expect(resolver.api.peers.add({ name: 'd', peer: 'ceo.sdk.test' })).rejects.toThrow(
        'does not point back',
      )
    })
  },
)
