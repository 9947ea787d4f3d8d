import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import type { Signer } from '../../did/signer.ts'
import { timestamp } from '../../did/time.ts'
import { CHANGES, DIRECTORY_PROFILE, REGISTER, WITHDRAW } from '../../protocol/listing.ts'
import { refuseConnection, type TestNetwork, type TestNode } from '../support/network.ts'
import { directoryAt, rowAt } from './directory-support.ts'
import { DAY, keyCaller, rewrite } from './support.ts'

/** Longer than any pause after a failure that may pass, or than a poll of a node that crashed under it. */
export const RETRY_MS = 38_000

export async function three(net: TestNetwork) {
  return [await directoryAt(net, 'a'), await directoryAt(net, 'b'), await directoryAt(net, 'c')] as const
}

export const stateAt = (directory: TestNode, { did }: { did: string }) => rowAt(directory, did)?.state

export const listingAt = (directory: TestNode, { did }: { did: string }) =>
  rowAt(directory, did)?.statement as any

export const statesOf = async (node: TestNode) =>
  (await node.api.directory.list({})).items.map(({ state }) => state)

export const troublesOf = async (node: TestNode) => (await node.api.node.status({})).troubles.join()

/** Cuts one node off from another, and with it the answers that are on their way. */
export async function cut(net: TestNetwork, from: TestNode, to: TestNode) {
  const mend = net.intercept({ from, to }, refuseConnection)
  await from.restart()
  return mend
}

/** Statements and requests that are written by hand, as another implementation would. */
export function author(net: TestNetwork, who: { did: string; signer: Signer } = keyCaller(net)) {
  const sign = (type: string, more: JsonObject) => {
    const nowMs = net.clock.now()
    const head = {
      type,
      version: '1',
      issuer: who.did,
      seq: String(nowMs),
      validUntil: timestamp(nowMs + DAY),
    }
    return addProof({ ...head, ...more }, who.signer, nowMs) as Promise<JsonObject>
  }
  const call = (to: TestNode, method: string, body: JsonObject) =>
    (who as ReturnType<typeof keyCaller>).call(to, method, body, { profile: DIRECTORY_PROFILE })
  const listing = (more: JsonObject = {}) =>
    sign('Listing', { name: 'n', description: 'd', offers: [], ...more })
  const withdrawal = (more: JsonObject = {}) => sign('Withdrawal', more)
  return {
    did: who.did,
    call,
    listing,
    withdrawal,
    register: async (to: TestNode, more?: JsonObject) => call(to, REGISTER, { listing: await listing(more) }),
    withdraw: async (to: TestNode, more?: JsonObject) =>
      call(to, WITHDRAW, { withdrawal: await withdrawal(more) }),
  }
}

/** Has the follower read these entries, as if from the feed of the directory that it follows. */
export async function feed(net: TestNetwork, follower: TestNode, ...entries: object[]) {
  const whole = entries.map((entry, at) => ({ kind: 'listing', id: `x${at}`, path: ['somewhere'], ...entry }))
  const add = rewrite(({ result }) => Object.assign(result, { entries: whole, more: true }))
  net.intercept({ from: follower, method: CHANGES }, add, 1)
  await follower.restart()
  // Until its next round, which it needs to tell another such page from this one.
  await net.clock.advance(800)
}
