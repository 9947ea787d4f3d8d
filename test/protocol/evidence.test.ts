import { describe, expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import type { Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { seedSigner } from '../../did/signer.ts'
import { type Verdict, verifyEvidence } from '../../protocol/evidence.ts'
import { signReceipt } from '../../protocol/receipt.ts'
import { alterations, amended, keyNamed, NOW_MS, type Party, party } from '../did/fixtures.ts'
import { type Changes, finishedTask, signedTerms } from './fixtures.ts'

const worker = await party('worker')
const requester = await party('requester')
const webWorker = await party('worker', 'web')
const mallory = await party('mallory')
const { evidence, subject } = await finishedTask(worker, requester)
const { evidence: webEvidence } = await finishedTask(webWorker, requester)

const OFFLINE = { pins: [] }
const anchors = ({ valid, signers }: Verdict) => [valid, ...signers.map(({ anchor }) => anchor)]
const failedCheck = ({ checks }: Verdict) => checks.find(({ ok }) => !ok)?.name

function serving(...parties: Party[]) {
  return async (did: string) => {
    const found = parties.find((one) => one.did === did)
    if (found === undefined) throw new Refusal('unreachable', 'nobody answers')
    return found.document
  }
}

test('honest evidence is valid, and says what was done', async () => {
  expect(await verifyEvidence(evidence, OFFLINE)).toEqual({
    valid: true,
    task: subject,
    checks: ['format', 'documents', 'request', 'terms', 'receipt', 'anchors'].map((name) => ({
      name,
      ok: true,
    })),
    signers: [
      { role: 'worker', did: worker.did, anchor: 'self-certified' },
      { role: 'requester', did: requester.did, anchor: 'self-certified' },
    ],
  })
})

test.each<[string, Changes]>([
  ['a free task without terms', { free: true }],
  [
    'a failed task without output',
    { subject: { state: 'failed', errorCode: 'handler_failed', outputDigest: undefined } },
  ],
])('evidence of %s is valid, but not with terms or output added', async (_, changes) => {
  const { evidence: file } = await finishedTask(worker, requester, changes)
  const padded = { terms: evidence.terms, output: null, ...file }

  expect((await verifyEvidence(file, OFFLINE)).valid).toBe(true)
  expect((await verifyEvidence(padded, OFFLINE)).valid).toBe(false)
})

test('with each member changed, removed or added in turn, it is not valid', async () => {
  const stillValid: string[] = []
  for (const [path, altered] of alterations(evidence)) {
    const verdict = await verifyEvidence(altered, OFFLINE)
    if (verdict.valid) stillValid.push(path)
    else expect([failedCheck(verdict), verdict.task], path).toEqual([verdict.checks.at(-1)?.name, undefined])
  }
  // Nobody signs the wrappers or the JSON-RPC id, and a proof's copy of the context is implied when absent.
  expect(stillValid).toEqual(['+', 'request+', 'request.id', 'receipt.proof.@context-', 'documents+'])
})

test.each<[Json]>([[null], [[]], ['text'], [{}]])('%j is not evidence', async (json) => {
  expect(failedCheck(await verifyEvidence(json, OFFLINE))).toBe('format')
})

test.each<[string, Changes, string]>([
  ['another method', { method: 'anpnode.task.get' }, 'request'],
  ['a request to another worker', { target: mallory.did }, 'request'],
  ['terms for another requester', { terms: { requester: mallory.did } }, 'terms'],
  ['terms for another capability', { terms: { capability: 'other' } }, 'terms'],
  ['a higher price than agreed', { subject: { price: '5 USD' } }, 'receipt'],
  ['a price without terms', { free: true, subject: { price: '5 USD' } }, 'receipt'],
  ['a receipt for another task', { subject: { taskId: 't-2' } }, 'receipt'],
  ['a receipt for another input', { subject: { inputDigest: digestOf('other') } }, 'receipt'],
  ['a receipt for another request', { subject: { requestDigest: digestOf('other') } }, 'receipt'],
])('correctly signed evidence with %s is not valid', async (_, changes, check) => {
  const { evidence: file } = await finishedTask(worker, requester, changes)

  expect(failedCheck(await verifyEvidence(file, OFFLINE))).toBe(check)
})

test('the worker cannot swap in terms that the requester never cited', async () => {
  const terms = await signedTerms(worker, requester, { deadline: 'PT9999S' })

  expect(failedCheck(await verifyEvidence({ ...evidence, terms }, OFFLINE))).toBe('terms')
})

describe('anchors', () => {
  test('self-certified: a did:key, with nothing fetched', async () => {
    const { evidence: file } = await finishedTask(
      await party('worker', 'key'),
      await party('requester', 'key'),
    )
    const { signers } = await verifyEvidence(file, { pins: [], resolve: serving() })

    expect(signers.map(({ anchor, note }) => note ?? anchor)).toEqual(['self-certified', 'self-certified'])
  })

  test('pinned: a fingerprinted DID, or the did:key of a root or signing key', async () => {
    for (const [file, pin] of [
      [evidence, worker.did],
      [evidence, worker.rootDid],
      [webEvidence, webWorker.rootDid],
      [webEvidence, webWorker.signingDid],
    ]) {
      expect(anchors(await verifyEvidence(file, { pins: [pin] }))).toEqual([true, 'pinned', 'self-certified'])
    }
  })

  test('resolved: the domain serves the same keys, or has rotated them under the same root', async () => {
    for (const current of [
      webWorker,
      await party('worker', 'web', { unsigned: true }),
      await party('worker', 'web', { signing: 'rotated' }),
    ]) {
      const verdict = await verifyEvidence(webEvidence, {
        pins: [webWorker.did],
        resolve: serving(current, requester),
      })
      expect(anchors(verdict)).toEqual([true, 'resolved', 'resolved'])
    }
  })

  test('none: an honest did:web offline, or while its domain does not answer', async () => {
    const offline = await verifyEvidence(webEvidence, OFFLINE)
    const down = await verifyEvidence(webEvidence, { pins: [], resolve: serving() })

    expect(anchors(offline)).toEqual([false, 'none', 'self-certified'])
    expect(offline.error?.hint).toContain('--online')
    expect(anchors(down)).toEqual([false, 'none', 'self-certified'])
    expect(down.error?.message).toContain('nobody answers')
  })

  test('evidence between others is not valid for a reader who pinned someone', async () => {
    expect(await verifyEvidence(evidence, { pins: [mallory.did] })).toMatchObject({
      valid: false,
      error: { code: 'forbidden' },
    })
  })

  test('a mistyped pin fails the anchors, and is not blamed on the receipt', async () => {
    const verdict = await verifyEvidence(evidence, { pins: ['did:key:z6MkTypo'] })

    expect(failedCheck(verdict)).toBe('anchors')
    expect(verdict.error).toMatchObject({
      code: 'invalid_input',
      message: expect.stringContaining('z6MkTypo'),
    })
    expect(verdict.checks.filter(({ reason }) => reason !== undefined)).toHaveLength(1)
  })
})

describe.each([
  ['signed', false],
  ['unsigned', true],
])('evidence with an invented did:web document inside, %s,', async (_, unsigned) => {
  const forger = await party('worker', 'web', { root: 'forged root', signing: 'forged signing', unsigned })
  const { evidence: forged } = await finishedTask(forger, requester)

  test.each([
    ['offline', OFFLINE],
    ['when its DID is given as a pin', { pins: [webWorker.did] }],
    ['when the true root is pinned', { pins: [webWorker.rootDid] }],
    ['when the other party is pinned', { pins: [requester.did] }],
    ['online', { pins: [webWorker.did], resolve: serving(webWorker, requester) }],
  ])('is not valid %s', async (_, options) => {
    expect(forger.did).toBe(webWorker.did)
    expect(anchors(await verifyEvidence(forged, options)).slice(0, 2)).toEqual([false, 'none'])
  })

  test('is not valid where the true document is unsigned', async () => {
    const resolve = serving(await party('worker', 'web', { unsigned: true }))

    expect((await verifyEvidence(forged, { pins: [], resolve })).valid).toBe(false)
  })

  test('is not valid for listing the true root without its signature', async () => {
    const listing = await party('worker', 'web', { signing: 'forged signing', unsigned: true })
    const json = unsigned ? listing.json : { ...listing.json, proof: webWorker.json.proof as Json }
    const { evidence: file } = await finishedTask({ ...listing, json }, requester)

    expect(
      (await verifyEvidence(file, { pins: [webWorker.rootDid], resolve: serving(webWorker) })).valid,
    ).toBe(false)
  })

  test('is not valid for the requester either', async () => {
    const { evidence: file } = await finishedTask(worker, forger)

    expect(anchors(await verifyEvidence(file, { pins: [worker.did] }))).toEqual([false, 'pinned', 'none'])
  })
})

describe('a pinned signer cannot speak for a DID that names another key', () => {
  const own = keyNamed('mallory root')
  const victimKey = keyNamed('victim').did
  const victimK1 = `did:wba:a.example:u:k1_${'A'.repeat(43)}`

  test.each([victimKey, victimK1])('%s', async (did) => {
    const method = { id: `${did}#k`, type: 'Multikey', publicKeyMultibase: own.multikey }
    const json = { id: did, assertionMethod: [method] }
    const forger = { ...mallory, did, json, signer: seedSigner(own.seed, method.id) }
    const { evidence: file } = await finishedTask(forger, requester)

    for (const pins of [[], [did], [own.did], [did, own.did]]) {
      expect((await verifyEvidence(file, { pins })).valid, pins.join()).toBe(false)
    }
  })
})

describe('evidence of a worker that took a new root and then moved in mid-task', async () => {
  const second = await party('worker', 'wba', { root: 'second root' })
  const third = await party('elsewhere')
  const successions = [
    await amended(worker, { deactivated: true, successorDid: second.did }),
    await amended(second, { deactivated: true, movedTo: third.did }),
  ]
  const signedBy = async (heir: Party, changes: object = {}) => ({
    ...evidence,
    receipt: await signReceipt(heir.did, subject, heir.signer, NOW_MS),
    documents: {
      requester: requester.json,
      worker: await amended(heir, { alsoKnownAs: [second.did] }),
      workerBefore: worker.json,
      successions,
      ...changes,
    },
  })

  test('is valid for a reader who pinned only its first DID', async () => {
    const verdict = await verifyEvidence(await signedBy(third), { pins: [worker.did] })

    expect(anchors(verdict)).toEqual([true, 'self-certified', 'pinned', 'self-certified', 'self-certified'])
  })

  test.each<[string, Party, object]>([
    ['no successions', third, { successions: undefined }],
    ['the first missing', third, { successions: successions.slice(1) }],
    ['the last missing', third, { successions: successions.slice(0, 1) }],
    ['them reversed', third, { successions: successions.toReversed() }],
    ['an active document among them', third, { successions: [worker.json, successions[1]] }],
    ['a successor that does not confirm the move', third, { worker: third.json }],
    ['a receipt by one who only claims to follow', mallory, {}],
  ])('is not valid with %s', async (_, heir, changes) => {
    expect(failedCheck(await verifyEvidence(await signedBy(heir, changes), OFFLINE))).toBe('documents')
  })

  test('is not valid with any member of a succession altered', async () => {
    const file = await signedBy(third)
    const stillValid: string[] = []
    for (const [path, altered] of alterations(successions)) {
      const documents = { ...file.documents, successions: altered }
      if ((await verifyEvidence({ ...file, documents }, OFFLINE)).valid) stillValid.push(path)
    }

    expect(stillValid.filter((path) => !path.endsWith('proof.@context-'))).toEqual([])
  })
})
