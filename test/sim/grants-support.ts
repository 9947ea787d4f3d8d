import { expect, vi } from 'vitest'
import { exportLineage } from '../../cli/commands/state-lineage.ts'
import type { InputOf } from '../../client/calls.ts'
import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { timestamp } from '../../did/time.ts'
import { Api } from '../../node/core/api/api.ts'
import { bare } from '../../node/spaces/space.ts'
import { type Grant, grantOperation } from '../../protocol/spaces/grant.ts'
import { verifyLineage } from '../../protocol/spaces/lineage.ts'
import { readLineage } from '../../protocol/spaces/lineage-text.ts'
import { recordDigest } from '../../protocol/spaces/record.ts'
import { SPACE_PROFILE } from '../../protocol/spaces/wire.ts'
import type { TestNetwork, TestNode } from '../support/network.ts'
import { SPACE, wire } from './sharing-support.ts'
import { codeOf } from './spaces-support.ts'
import { type caller, callerOf } from './support.ts'

export const GATE = 'memory/gate'
export const BOTH_KEYS = [GATE, 'memory/hours']

export const refusalOf = (answer: Promise<unknown>) =>
  answer.then(
    (value) => Promise.reject(new Error(`it was not refused: ${JSON.stringify(value)}`)),
    (error: Error & { code: string }) => `${error.code}: ${error.message}`,
  )

/** Short ways for a holder to use an owner's space. `read` and `write` tell how that went. */
export function using(holder: TestNode, owner: TestNode) {
  const from = { from: owner.did, space: SPACE }
  const put = (key: string, said: Partial<InputOf<'state.put'>> = {}) =>
    holder.api.state.put({ to: from.from, space: SPACE, key, body: `About ${key}`, ...said })
  let writes = 0
  return {
    from,
    put,
    read: () => codeOf(holder.api.state.get({ ...from, key: GATE })),
    write: () => codeOf(put(`memory/${holder.url.slice(8)}-${writes++}`)),
  }
}

export const grantAt = ({ disk }: TestNode, id: string): Grant =>
  JSON.parse((disk.get(`grant/${bare(id)}`) ?? disk.get(`grant-past/${bare(id)}`)) as string).grant

/** A holder that is another implementation, and heeds nothing that it was told. */
export async function byHand(net: TestNetwork, who: TestNode | ReturnType<typeof caller>, owner: TestNode) {
  const { did, signer, call: send } = 'call' in who ? who : await callerOf(net, who)
  const call = (verb: string, body: object) =>
    send(owner, wire(verb), JSON.parse(JSON.stringify(body)), { profile: SPACE_PROFILE })
  const propose = async (under: string, members: object, more: object = {}) => {
    const unsigned = {
      type: 'Proposal',
      version: '1',
      id: `p${bare(digestOf([...net.random(8)]))}`.slice(0, 12),
      space: grantAt(owner, under).space,
      proposer: did,
      authority: under,
      ...members,
    }
    const proposal = await addProof(unsigned as JsonObject, signer, net.clock.now())
    const { result, code, error } = await call('propose', { proposal, ...more })
    const verdict: string = code ?? result.receipt.code ?? result.disposition
    return { verdict, message: (error ?? result).message as string, result }
  }
  const put = (under: string, key: string, members: object = {}, operation: object = {}) => {
    const record = { key, salt: 's'.repeat(22), content: { body: 'By hand' } }
    const digest = recordDigest(key, record.salt, record.content)
    const operations = [{ op: 'put', key, digest, ...operation }]
    return propose(under, { operations, ...members }, { records: [record] })
  }
  /** Passes a grant on with all of its limits, but for the changes. */
  const link = async (parent: string, audience: string, changes: Partial<Grant> = {}) => {
    const issuedAt = timestamp(net.clock.now())
    const grant = { ...grantAt(owner, parent), issuer: did, audience, parent, issuedAt, ...changes }
    const outcome = await propose(parent, { operations: [grantOperation(grant)] }, { grants: [grant] })
    return { ...outcome, id: digestOf(grant), grant }
  }
  const read = async (grant: string) => (await call('get', { grant, key: GATE })).code ?? 'ok'
  return { did, call, propose, put, link, read }
}

/** The operations of each commit, the oldest first. */
export async function lineageOf(owner: TestNode) {
  const { items } = await owner.api.state.log({ space: SPACE, limit: 500 })
  return items.reverse().map(({ operations }) => operations.map(({ op, key }) => key ?? op).join())
}

/** The store agrees with the lineage, and an export of that verifies offline. */
export async function expectSound(owner: TestNode) {
  expect((await owner.api.state.verify({ space: SPACE })).error).toBeUndefined()
  let text = ''
  await exportLineage(owner.api.state, { space: SPACE }, async (piece) => (text += piece))
  const { error, valid } = await verifyLineage(readLineage(text.split('\n'), 600), { pins: [] })
  expect([error, valid]).toEqual([undefined, true])
}

/** Calls the local API with a token. A simulated node has no listener to take one. */
export async function bearer(net: TestNetwork, node: TestNode, token: string) {
  using spy = vi.spyOn(Api.prototype, 'invoke')
  await node.api.tokens.list({})
  const api = spy.mock.contexts[0] as Api
  return async (operation: string, input: object = {}): Promise<any> => {
    const principal = await api.authenticate(token)
    return net.clock.run(api.invoke(operation, input, { principal, signal: undefined }))
  }
}

export async function agent(net: TestNetwork, node: TestNode, terms: Partial<InputOf<'tokens.create'>>) {
  const { token } = await node.api.tokens.create({ name: 'agent', scope: 'agent', ...terms })
  return bearer(net, node, token)
}
