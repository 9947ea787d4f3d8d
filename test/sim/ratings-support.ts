import type { SettingsInput } from '../../config/settings.ts'
import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import type { Signer } from '../../did/signer.ts'
import { wholeSeconds } from '../../did/time.ts'
import { DIRECTORY_PROFILE } from '../../protocol/listing.ts'
import { RATE, RATINGS } from '../../protocol/rating.ts'
import { signReceipt } from '../../protocol/receipt.ts'
import type { TestNetwork, TestNode } from '../support/network.ts'
import { directoryAt, memberOf } from './directory-support.ts'
import { DAY, type keyCaller, rewrite, SUBMIT, submission } from './support.ts'
import { grant, ruleFor } from './trust-support.ts'

export type Caller = ReturnType<typeof keyCaller>

/** An open directory, a worker in it, and an asker who has saved the rater as a peer. */
export async function market(net: TestNetwork, settings: Record<string, SettingsInput> = {}) {
  const directory = await directoryAt(net, 'directory', settings.directory)
  const worker = await memberOf(net, 'worker', [directory], undefined, settings.worker)
  const rater = await memberOf(net, 'rater', [directory], {}, settings.rater)
  const asker = await memberOf(net, 'asker', [directory], {}, settings.asker)
  await asker.api.peers.add({ name: 'friend', peer: rater.did })
  const show = (peer = worker.did) => asker.api.reputation.show({ peer })
  return { directory, worker, rater, asker, show }
}

/** A directory that admits by an issuer's credential. */
export async function consortium(net: TestNetwork) {
  const issuer = await net.join('issuer')
  const directory = await directoryAt(net, 'consortium', { directory: { allow: [ruleFor(issuer)] } })
  const member = async (name: string, settings?: SettingsInput) => {
    const node = await memberOf(net, name, [], undefined, settings)
    const { id } = await grant(issuer, node)
    await node.api.directory.join({ peer: directory.did })
    return Object.assign(node, { credentialId: id })
  }
  return { issuer, directory, member }
}

/** Has a task done, and gives its id. */
export async function hire(net: TestNetwork, requester: TestNode, worker: TestNode, input = 'hi') {
  const { id } = await requester.delegate(worker.did, 'echo', input)
  await net.settle()
  return id
}

export async function hireAndRate(net: TestNetwork, requester: TestNode, worker: TestNode, score: number) {
  return requester.api.tasks.rate({ id: await hire(net, requester, worker), score })
}

/** A rating written by hand, as another implementation would. */
export function handRating(
  net: TestNetwork,
  { did, signer }: { did: string; signer: Signer },
  { proof, ...receipt }: JsonObject,
  more: JsonObject = {},
) {
  const nowMs = net.clock.now()
  const rating = {
    type: 'Rating',
    version: '1',
    issuer: did,
    worker: receipt.issuer,
    score: '5',
    seq: String(nowMs),
    validUntil: wholeSeconds(nowMs + 365 * DAY),
    receipt: { proof, digest: digestOf(receipt) },
    documents: {},
    ...more,
  }
  return addProof(rating, signer, nowMs) as Promise<JsonObject>
}

/** A rating of a task that never was, as two who hold each other's keys can make. */
export async function rateAs(
  net: TestNetwork,
  rater: { did: string; signer: any },
  worker: any,
  more: JsonObject = {},
) {
  const subject = { id: rater.did, taskId: 't', capability: 'echo', state: 'completed' } as any
  const receipt = await signReceipt(worker.did, subject, worker.signer, net.clock.now())
  return handRating(net, rater, receipt, more)
}

/** Has a real node do a task for a bare key, and gives the receipt. */
export async function receiptFor(caller: Caller, worker: TestNode, id = 't1'): Promise<JsonObject> {
  return (await caller.call(worker, SUBMIT, submission(id, { wait_ms: '5000' }))).result.receipt
}

export const bring = (caller: Caller, directory: TestNode, rating: JsonObject) =>
  caller.call(directory, RATE, { rating }, { profile: DIRECTORY_PROFILE })

/** Makes a directory answer with these ratings, whatever it is asked. The returned function stops that. */
export function serve(net: TestNetwork, directory: TestNode, ratings: unknown[]) {
  const page = { ratings, others: '0', left_out: '0', crowded: false }
  return net.intercept(
    { to: directory, method: RATINGS },
    rewrite((answer) => (answer.result = { items: [page] })),
  )
}

export const ratingsAt = (directory: TestNode): any[] =>
  directory.keys('rating/').map((key) => JSON.parse(directory.disk.get(key) as string).statement)
