import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'
import { documentUrl } from '../../did/did.ts'
import type { Json } from '../../did/json.ts'
import { verifyEvidence } from '../../protocol/evidence.ts'
import { answerWith, type TestNetwork, type TestNode } from '../support/network.ts'
import { pair } from './support.ts'

export const DESCRIBE = 'anpnode.describe'

export const keysPath = (node: TestNode) => join(node.home, 'keys.json')
export const keyFileOf = (node: TestNode) => JSON.parse(readFileSync(keysPath(node), 'utf8'))

export async function keyStates(node: TestNode) {
  const { items } = await node.api.keys.list({})
  return items.filter(({ role }) => role === 'signing').map(({ state }) => state)
}

export async function auditTypes(node: TestNode, pattern: RegExp) {
  const { items } = await node.api.audit.list({ order: 'oldest', limit: 500 })
  return items.map(({ type }) => type).filter((type) => pattern.test(type))
}

/** What the node itself answers to a GET. */
export async function page(net: TestNetwork, node: TestNode, url: string) {
  const response = await net.clock.run(node.process?.fetch(new Request(url)) as Promise<Response>)
  return { status: response.status, json: (await response.json()) as any }
}

export async function served(net: TestNetwork, node: TestNode, did = node.did) {
  return (await page(net, node, documentUrl(did))).json
}

/** Serves a document at its DID's address, whatever else is there. The returned function stops that. */
export function host(net: TestNetwork, document: any) {
  return net.intercept({ url: documentUrl(document.id) }, answerWith(200, {}, JSON.stringify(document)))
}

/** Moves a node to another host. Unless it `stays`, the old one is gone at once. */
export async function move(node: TestNode, name: string, { stays = true } = {}) {
  const [before, url] = [node.url, `https://${name}.test`]
  node.urls.add(url)
  const changed = await node.api.node.move({ url })
  if (!stays) node.urls.delete(before)
  return changed
}

/** The task's evidence from each node is valid offline. A did:web needs `pins`. */
export async function expectEvidence(id: string, nodes: TestNode[], pins: string[] = []) {
  for (const node of nodes) {
    const file = JSON.parse(JSON.stringify(await node.api.tasks.export({ id }))) as Json
    expect((await verifyEvidence(file, { pins })).error, node.url).toBeUndefined()
  }
}

export const rootsOf = (nodes: TestNode[]) =>
  nodes.map((node) => `did:key:${keyFileOf(node).keys.root.publicKey}`)

export const STATUS_AGE_MS = 12_000

/** A pair whose offer admits by a credential, which the requester holds. */
export async function vouched(net: TestNetwork, issuerSettings?: Parameters<TestNetwork['join']>[1]) {
  const issuer = await net.join('issuer', issuerSettings)
  const rule = `credential:Member@${issuer.did}`
  const settings = { trust: { statusMaxAge: `${STATUS_AGE_MS}ms` } }
  const parties = await pair(net, { offer: { allow: [rule] }, worker: settings, requester: settings })
  const grant = async (holder: TestNode) => {
    const issued = await issuer.api.credentials.issue({ subject: holder.did, type: 'Member' })
    await holder.api.credentials.add({ credential: issued.credential })
    return issued
  }
  /** How a new task ends, or why it is refused. */
  const attempt = async (terms?: Parameters<typeof parties.delegate>[1]) => {
    try {
      const id = await parties.delegate('hi', terms)
      await net.settle()
      const { state, error } = await parties.requester.task(id)
      return error?.code ?? state
    } catch (error) {
      return (error as { code?: string }).code ?? Promise.reject(error as Error)
    }
  }
  return { ...parties, issuer, rule, grant, attempt, issued: await grant(parties.requester) }
}
