import { hash } from 'node:crypto'
import { signHttp } from '../../did/http-signature.ts'
import { canonicalize } from '../../did/json.ts'
import type { Signer } from '../../did/signer.ts'
import { timestamp } from '../../did/time.ts'
import { randomHex, systemRandom } from '../../node/core/world.ts'
import type { AnpNode } from '../../node/index.ts'
import type { TestNetwork, TestNode } from '../support/network.ts'

/** A node's public side, on a real or a simulated clock. */
export interface Door {
  url: string
  did: string
  now(): number
  fetch(request: Request): Promise<{ status: number; headers: Headers; text: string }>
}

const whole = async (sent: Promise<Response>) => {
  const response = await sent
  return { status: response.status, headers: response.headers, text: await response.text() }
}

export const doorOf = (net: TestNetwork, node: TestNode): Door => ({
  url: node.url,
  did: node.did,
  now: () => net.clock.now(),
  fetch: (request) => net.clock.run(whole((node.process as AnpNode).fetch(request))),
})

export const realDoorOf = (node: AnpNode): Door => ({
  url: node.url as string,
  did: node.did,
  now: Date.now,
  fetch: (request) => whole(node.fetch(request)),
})

export const fresh = () => randomHex(systemRandom, 8)

/** The last JSON-RPC response in an answer or a stream. `code` is that of its refusal. */
export async function knock(
  door: Door,
  path: string,
  body: string | undefined,
  headers: Record<string, string> = {},
) {
  const sent = {
    method: body === undefined ? 'GET' : 'POST',
    body,
    headers: { 'content-type': 'application/json', ...headers },
  }
  const answer = await door.fetch(new Request(door.url + path, sent))
  const events = [...answer.text.matchAll(/^data: (.*)$/gm)].map(([, line]) => JSON.parse(line as string))
  const json = events.at(-1) ?? JSON.parse(answer.text)
  const data = json.error?.data
  const code: string | undefined = data?.details?.code ?? data?.[0]?.reason.toLowerCase()
  return { ...answer, json, events, code, result: json.result, error: json.error }
}

export const rpc = (method: string, params: unknown) =>
  JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })

export function signed(door: Door, signer: Signer, path: string, body?: string) {
  const created = Math.floor(door.now() / 1000)
  const request = { method: body === undefined ? 'GET' : 'POST', url: door.url + path, body }
  return signHttp(request, signer, { created, expires: created + 300, nonce: fresh() })
}

export async function legacy(door: Door, signer: Signer) {
  const [did, method] = signer.keyId.split('#')
  const claim = { did, nonce: fresh(), timestamp: timestamp(door.now()) }
  const signature = await signer.sign(
    hash('sha256', canonicalize({ aud: new URL(door.url).hostname, ...claim }), 'buffer'),
  )
  const members = {
    v: '1.1',
    ...claim,
    verification_method: method,
    signature: Buffer.from(signature).toString('base64url'),
  }
  return {
    authorization: `DIDWba ${Object.entries(members)
      .map(([name, value]) => `${name}="${value}"`)
      .join(', ')}`,
  }
}

export async function callPlain(door: Door, signer: Signer, method: string, params: unknown) {
  const body = rpc(method, params)
  return knock(door, '/rpc', body, await signed(door, signer, '/rpc', body))
}

export const bearer = (token: string | undefined): Record<string, string> =>
  token === undefined ? {} : { authorization: `Bearer ${token}` }

export const saying = (text: string, more: object = {}) => ({
  messageId: fresh(),
  role: 'ROLE_USER',
  parts: [{ text }],
  ...more,
})

export const a2aCaller = (door: Door, token?: string) => (method: string, params: unknown) =>
  knock(door, '/a2a', rpc(method, params), bearer(token))
