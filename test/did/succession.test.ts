import { expect, test } from 'vitest'
import { Deactivated, DidDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import { isSucceededBy, readLastDocument, successorOf } from '../../did/succession.ts'
import { vector, vectorTest } from '../support/shared.ts'
import { amended, type Party, party, refusalOf, withoutProof } from './fixtures.ts'

const old = await party('acme')
const heir = await party('acme', 'wba', { root: 'new root' })
const elsewhere = await party('elsewhere')
const web = await party('acme', 'web')

const lastOf = async (one: Party, members: JsonObject) =>
  readLastDocument(one.did, await amended(one, { deactivated: true, ...members }))

vectorTest("ANP's rotation is followed, and not with its successor changed", () => {
  const { old: last, new: next } = vector('anp/rotation.json')

  expect(isSucceededBy(readLastDocument(last.id, last), new DidDocument(next.id, next))).toBe(true)
  const tampered = { ...last, successorDid: `${next.id.slice(0, -1)}A` }
  expect(refusalOf(() => readLastDocument(last.id, tampered)).code).toBe('did_unresolvable')
})

test('a last document is never taken for an active one, nor the reverse', async () => {
  const { json } = await lastOf(old, {})

  expect(refusalOf(() => new DidDocument(old.did, json))).toBeInstanceOf(Deactivated)
  expect(refusalOf(() => readLastDocument(old.did, old.json)).message).toContain('not a deactivated one')
})

test('successorDid counts for a new root at the same path only', async () => {
  expect(isSucceededBy(await lastOf(old, { successorDid: heir.did }), heir.document)).toBe(true)
  for (const successorDid of [elsewhere.did, heir.did.replace(':agent:', ':other:'), old.did, web.did]) {
    expect(successorOf(await lastOf(old, { successorDid })), successorDid).toBeUndefined()
  }
  expect(successorOf(await lastOf(web, { successorDid: heir.did }))).toBeUndefined()
})

test.each([old, web])('a move of $did needs the word of both ends', async (mover) => {
  const last = await lastOf(mover, { movedTo: elsewhere.did })
  const claiming = async (one: Party, did: string) =>
    new DidDocument(one.did, await amended(one, { alsoKnownAs: [did] }))

  expect(isSucceededBy(last, await claiming(elsewhere, mover.did))).toBe(true)
  expect(isSucceededBy(last, elsewhere.document)).toBe(false)
  expect(isSucceededBy(last, await claiming(elsewhere, heir.did))).toBe(false)
  expect(isSucceededBy(last, await claiming(heir, mover.did))).toBe(false)
})

test('nothing moves to a did:key, or by an unsigned document', async () => {
  const unsigned = withoutProof((await lastOf(web, { movedTo: elsewhere.did })).json)

  expect(successorOf(await lastOf(old, { movedTo: elsewhere.rootDid }))).toBeUndefined()
  expect(successorOf(readLastDocument(web.did, unsigned))).toBeUndefined()
})

test('neither its signing key nor its host can end a fingerprinted DID', async () => {
  const bySigningKey = await amended(old, { deactivated: true, successorDid: heir.did }, old.signer)

  for (const json of [bySigningKey, withoutProof(bySigningKey)]) {
    expect(refusalOf(() => new DidDocument(old.did, json)).code).toBe('did_unresolvable')
  }
})
