import { createHash } from 'node:crypto'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { vi } from 'vitest'
import { hostedDid } from '../../did/did.ts'
import { digestOf } from '../../did/digest.ts'
import { canonicalize, type JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { type Signer, seedSigner } from '../../did/signer.ts'
import { timestamp } from '../../did/time.ts'
import { Audit } from '../../node/core/audit.ts'
import type { Base } from '../../node/core/core.ts'
import type { Egress } from '../../node/core/egress/egress.ts'
import { openLevelStore } from '../../node/core/store/level.ts'
import { logPrefix, type Store } from '../../node/core/store/store.ts'
import { createTransact } from '../../node/core/work.ts'
import { systemClock } from '../../node/core/world.ts'
import { type AnpNode, startNode } from '../../node/create-node.ts'
import { openSelf } from '../../node/identity/index.ts'
import { openHome } from '../../node/open-home.ts'
import { type Envelope, frame } from '../../protocol/envelope.ts'
import { signOrigin } from '../../protocol/origin-proof.ts'
import { keyNamed, NOW_MS, withoutProof } from '../did/fixtures.ts'

export const KEYS = {
  requester: keyNamed('requester'),
  root: keyNamed('worker root'),
  signing: keyNamed('worker signing'),
}
const REQUESTER = 'did:web:a.example'
const WORKER_URL = 'https://b.example'

const clock = { ...systemClock, now: () => NOW_MS }

/** Gives the doc's seeds for the first keys, and otherwise bytes that depend only on how many came before. */
function docRandom() {
  const seeds = [KEYS.root.seed, KEYS.signing.seed]
  let draws = 0
  const random = (outputLength: number) =>
    (outputLength === 32 && seeds.shift()) ||
    createHash('shake256', { outputLength }).update(`${draws++}`).digest()
  return { random, rewind: () => (draws = 0) }
}

/** The vectors of one method, and the profile that the doc gives it. */
export type Script = (method: string) => { profile: string; body: JsonObject }

/** A real node with the doc's keys and clock. The network is replaced, so nothing is dialled. */
export function workerOptions(folder: string, random: (length: number) => Uint8Array, egress: Egress) {
  return {
    home: join(folder, 'home'),
    settings: { url: WORKER_URL, didMethod: 'web', name: 'b', description: 'A worker' } as const,
    clock,
    random,
    egress,
    env: {},
    passphrase: 'vectors',
    listen: false,
    log: () => {},
  }
}

/** Signs requests as `did`, and gives the node's answers. */
export function callerOf(node: AnpNode, did: string, signer: Signer, profileOf: (method: string) => string) {
  let sent = 0
  return async (method: string, body: JsonObject, operation?: string) => {
    const meta = {
      profile: profileOf(method),
      security_profile: 'transport-protected',
      sender_did: did,
      target: { kind: 'agent', did: node.did },
      created_at: timestamp(NOW_MS),
      operation_id: operation,
    }
    const envelope: Envelope = { method, meta, body }
    const created = NOW_MS / 1000
    envelope.auth = await signOrigin(envelope, signer, {
      created,
      expires: created + 300,
      nonce: `n-${++sent}`,
    })
    const request = new Request(`${WORKER_URL}/anp`, {
      method: 'POST',
      body: JSON.stringify(frame(envelope, '1')),
    })
    return (await (await node.fetch(request)).json()) as any
  }
}

/** Plays the doc's requests to that node, and gives what came of them under the names of the doc's vectors. */
export async function playStory(script: Script, requesterDocument: JsonObject) {
  const folder = mkdtempSync(join(tmpdir(), 'anp-vectors-'))
  const pushed: any[] = []
  const egress: Egress = {
    close: async () => {},
    async request({ body }) {
      const request = body === undefined ? undefined : JSON.parse(body)
      if (request !== undefined) pushed.push(request.params.body)
      const answer =
        request === undefined ? requesterDocument : { jsonrpc: '2.0', id: request.id, result: {} }
      return { status: 200, headers: {}, body: Buffer.from(JSON.stringify(answer)) }
    },
  }
  const { random, rewind } = docRandom()
  const options = workerOptions(folder, random, egress)
  const opened = await openHome(options)
  // A store of its own, so that the audit vector is short.
  const store = await openLevelStore(join(folder, 'identity'))
  const self = await openSelf({ ...opened, store }, WORKER_URL, opened.self.keyring)
  const node = await startNode(opened, options)
  try {
    const root = seedSigner(KEYS.root.seed, `${self.did}#root`)
    const { fingerprint, publicKey } = KEYS.root
    return {
      fingerprint: {
        jwk: { crv: 'Ed25519', kty: 'OKP', x: Buffer.from(publicKey).toString('base64url') },
        did: hostedDid('wba', WORKER_URL, fingerprint),
      },
      'worker document': self.document.json,
      'multibase proof': (await addProof(withoutProof(self.document.json), root, NOW_MS, 'multibase')).proof,
      ...(await playTask(node, script, pushed, rewind)),
      ...(await sealLog(store, self)),
    } as Record<string, any>
  } finally {
    await node.close()
    await store.close()
    rmSync(folder, { recursive: true, force: true })
  }
}

async function playTask(node: AnpNode, script: Script, pushed: any[], rewind: () => void) {
  let release = () => {}
  const released = new Promise<void>((resolve) => (release = resolve))
  await node.offer(
    'count',
    async (_input, task) => {
      await task.ask('Words or lines?')
      // Otherwise the task could end before the answer's status is read.
      await released
      return 2
    },
    {
      allow: [REQUESTER],
      description: 'Counts words',
      price: '0.05 USD',
      deadline: '60s',
      inputSchema: { type: 'string' },
      outputSchema: { type: 'integer' },
    },
  )

  const vectors: Record<string, any> = {}
  const signer = seedSigner(KEYS.requester.seed, `${REQUESTER}#key-1`)
  const send = callerOf(node, REQUESTER, signer, (method) => script(method).profile)
  async function play(method: string, operation?: string) {
    const { body } = script(method)
    const { result, error } = await send(method, body, operation)
    vectors[method] = { body, result: result ?? error }
    return result
  }

  await play('anp.get_capabilities')
  const description = await play('anpnode.describe')
  const { x_terms: terms } = await play('anp.negotiate')
  await play('anpnode.task.submit', 't-1/0')
  await play('anpnode.task.answer', 't-1/1')
  release()
  const update = await vi.waitUntil(() => pushed.find(({ receipt }) => receipt !== undefined), 30_000)
  await play('anpnode.task.get')
  await play('anpnode.task.cancel', 't-2/0')
  const { error } = await send(
    'anpnode.task.submit',
    { task_id: 't-3', capability: 'count', input: '' },
    't-3/0',
  )

  const evidence: any = await node.api.tasks.export({ id: 't-1' })
  const { method, params } = evidence.request
  const { wait_ms: _, ...meaning } = params.body
  const [capability] = description.capabilities
  const digested = {
    inputDigest: params.body.input,
    outputDigest: evidence.output,
    inputSchemaDigest: capability.inputSchema,
    outputSchemaDigest: capability.outputSchema,
    termsDigest: terms,
    requestDigest: meaning,
  }

  rewind()
  const order = { subject: REQUESTER, type: 'Audited', claims: { level: 3 }, for: '1d' }
  const jwt = await node.api.credentials.issue(order)
  const { credential }: any = await node.api.credentials.issue({ ...order, format: 'eddsa-jcs-2022' })
  await play('anpnode.credential.refresh')
  const list = await node.fetch(new Request(credential.credentialStatus[0].statusListCredential))
  await node.offer('stock', () => 0, { allow: [`credential:Audited@${node.did},level>=2`] })
  const asked = await send('anp.negotiate', { intent: {}, requiredCapabilities: ['stock'] })
  await node.api.node.move({ url: 'https://c.example', check: false })
  const last = await node.fetch(new Request(`${WORKER_URL}/.well-known/did.json`))
  const parts = (jwt.credential as string).split('.', 2)
  return {
    ...vectors,
    credential,
    'jwt parts': parts.map((part) => JSON.parse(Buffer.from(part, 'base64url').toString())),
    'status list': await list.json(),
    'credential error': asked.error,
    'last document': await last.json(),
    'anpnode.task.update': { body: update, result: { task_id: update.task_id, seq: update.seq } },
    'final status': update,
    digests: Object.entries(digested).map(([name, value]) => [name, value, digestOf(value)]),
    capability,
    description,
    terms,
    request: evidence.request,
    'signed content': canonicalize({ method, meta: params.meta, body: params.body }),
    receipt: update.receipt,
    evidence,
    error,
  }
}

async function sealLog(store: Store, self: Base['self']) {
  await createTransact(store, clock)((work) => work.audit('node.stopped', {}))
  await new Audit({ store, self, clock } as Base).seal()
  const texts = async (prefix: string) => (await store.scan({ prefix, limit: 10 })).map(([, text]) => text)
  const [seal = ''] = await texts('audit-seal/')
  return { 'audit entries': (await texts(logPrefix('audit'))).join('\n'), 'audit seal': JSON.parse(seal) }
}
