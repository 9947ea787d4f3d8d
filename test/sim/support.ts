import { vi } from 'vitest'
import { locateHome } from '../../config/home.ts'
import type { SettingsInput } from '../../config/settings.ts'
import { ed25519 } from '../../did/ed25519.ts'
import type { Json, JsonObject } from '../../did/json.ts'
import { toMultikey } from '../../did/public-key.ts'
import { type Signer, seedSigner } from '../../did/signer.ts'
import { timestamp } from '../../did/time.ts'
import { randomHex, systemRandom } from '../../node/core/world.ts'
import { Keyring } from '../../node/identity/index.ts'
import type { FunctionHandler, OfferOptions } from '../../node/tasks/index.ts'
import { type Envelope, frame, SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { CORE_PROFILE, DISCOVERY_PROFILE, NEGOTIATION_PROFILE } from '../../protocol/negotiation.ts'
import { signOrigin } from '../../protocol/origin-proof.ts'
import { TASK_PROFILE } from '../../protocol/task.ts'
import type { Fault, TestNetwork, TestNode } from '../support/network.ts'

export const MINUTE = 60_000
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR
export const SUBMIT = 'anpnode.task.submit'
export const UPDATE = 'anpnode.task.update'
export const GET = 'anpnode.task.get'
export const CANCEL = 'anpnode.task.cancel'
export const NEGOTIATE = 'anp.negotiate'

const PROFILES: Record<string, string> = {
  'anp.get_capabilities': CORE_PROFILE,
  'anpnode.describe': DISCOVERY_PROFILE,
  [NEGOTIATE]: NEGOTIATION_PROFILE,
}

interface PairOptions {
  handler?: FunctionHandler
  offer?: OfferOptions
  requester?: SettingsInput
  worker?: SettingsInput
}

/** A requester, and a worker whose offer `echo` admits it. */
export async function pair(net: TestNetwork, options: PairOptions = {}) {
  const requester = await net.join('requester', options.requester)
  const worker = await net.join('worker', options.worker)
  const handler = vi.fn<FunctionHandler>(options.handler ?? ((input) => input))
  const offer = (changes?: OfferOptions) =>
    worker.offer('echo', handler, { allow: [requester.did], ...options.offer, ...changes })
  await offer()
  const delegate = async (input: Json = 'hi', terms?: Parameters<TestNode['delegate']>[3]) =>
    (await requester.delegate(worker.did, 'echo', input, terms)).id
  /** The state of a task, with its error's code, on the requester and on the worker. */
  const states = async (id: string) =>
    [await requester.task(id), await worker.task(id)].map(({ state, error }) =>
      error === undefined ? state : `${state}: ${error.code}`,
    )
  return { requester, worker, handler, offer, delegate, states }
}

export const both = (state: string) => [state, state]

/** A handler that echoes its input after some simulated time. */
export function takes(net: TestNetwork, ms: number): FunctionHandler {
  return (input) => new Promise((resolve) => net.clock.after(ms, () => resolve(input)))
}

/** Changes the JSON of an answer on its way back. */
export function rewrite(change: (json: any) => unknown): Fault {
  return async (pass) => {
    const response = await pass()
    const json = JSON.parse(Buffer.from(response.body).toString())
    await change(json)
    return { ...response, body: Buffer.from(JSON.stringify(json)) }
  }
}

/** Hands bytes straight to a node's public side. `code` is that of its refusal. */
export async function post(net: TestNetwork, to: TestNode, request: string | object) {
  const body = typeof request === 'string' ? request : JSON.stringify(request)
  const sent = to.process?.fetch(new Request(`${to.url}/anp`, { method: 'POST', body }))
  const response = await net.clock.run(sent as Promise<Response>)
  const { result, error } = (await response.json()) as { result?: any; error?: any }
  return { result, error, code: error?.data.details.code as string | undefined, response }
}

/** Writes envelopes by hand, as another implementation would. */
export function caller(net: TestNetwork, did: string, signer: Signer) {
  const sign = async (to: TestNode, method: string, body: JsonObject, meta: object = {}, aheadMs = 0) => {
    const nowMs = net.clock.now() + aheadMs
    const envelope: Envelope = {
      method,
      body,
      meta: {
        profile: PROFILES[method] ?? TASK_PROFILE,
        security_profile: SECURITY_PROFILE,
        sender_did: did,
        target: { kind: 'agent', did: to.did },
        operation_id: randomHex(net.random, 8),
        created_at: timestamp(nowMs),
        ...meta,
      },
    }
    const created = Math.floor(nowMs / 1000)
    const nonce = randomHex(net.random, 16)
    envelope.auth = await signOrigin(envelope, signer, { created, expires: created + 300, nonce })
    return JSON.stringify(frame(envelope, '1'))
  }
  const call = async (...args: Parameters<typeof sign>) => post(net, args[0], await sign(...args))
  return { did, signer, sign, call }
}

export function keyCaller(net: TestNetwork) {
  const seed = net.random(32)
  const key = toMultikey(ed25519.keyPair(seed).publicKey)
  return caller(net, `did:key:${key}`, seedSigner(seed, `did:key:${key}#${key}`))
}

export function documentOf(node: TestNode) {
  return JSON.parse(node.disk.get('identity/current') as string).document
}

export async function signerOf(node: TestNode, role: 'signing' | 'root' = 'signing') {
  const keyring = await Keyring.open({
    home: locateHome(node.home, {}),
    passphrase: undefined,
    env: {},
    random: systemRandom,
  })
  const { id, publicKeyMultibase } = documentOf(node).verificationMethod[role === 'root' ? 1 : 0]
  return keyring.signer(role, publicKeyMultibase, id) as Signer
}

export async function callerOf(net: TestNetwork, node: TestNode) {
  return caller(net, node.did, await signerOf(node))
}

export const submission = (id = 't1', more: JsonObject = {}) => ({
  task_id: id,
  capability: 'echo',
  input: 'hi',
  ...more,
})
