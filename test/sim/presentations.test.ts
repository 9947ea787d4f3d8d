import { expect, test } from 'vitest'
import type { InputOf } from '../../client/calls.ts'
import { CREDENTIAL_FORMATS } from '../../did/credential/index.ts'
import type { Json } from '../../did/json.ts'
import { createTestNetwork, type TestNode } from '../support/network.ts'
import { outsideIssuer, V1 } from '../support/outside-credentials.ts'
import { MINUTE } from './support.ts'
import { fetches, grant, issue, outside, ruleFor, TYPE, trio, visitor } from './trust-support.ts'

/** A verdict, with the names of the checks that failed. */
async function verify(node: TestNode, credential: Json, more: Partial<InputOf<'credentials.verify'>> = {}) {
  const verdict = await node.api.credentials.verify({ credential, ...more })
  const failed = verdict.checks.filter(({ ok }) => !ok).map(({ name }) => name)
  expect(verdict.valid).toBe(failed.length === 0)
  return { ...verdict, failed, code: verdict.error?.code }
}

test('each check of a credential is reported, and fails by itself', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { issuer, requester, worker } = await trio(net)
  const { id, credential } = await issue(issuer, requester, { claims: { tier: 2 }, for: '10m' })
  const failures = async (more = {}, one = credential) => {
    const { failed, code } = await verify(worker, one, more)
    return [...failed, code]
  }

  expect(
    await verify(worker, credential, { holder: requester.url, require: [ruleFor(issuer)] }),
  ).toMatchObject({
    kind: 'credential',
    checks: ['format', 'signature', 'validity', 'holder', 'status', 'rule'].map((name) => ({
      name,
      ok: true,
    })),
    credentials: [{ id, type: TYPE, issuer: issuer.did, subject: requester.did, claims: { tier: 2 } }],
  })
  expect(await failures({}, 'junk')).toEqual(['format', 'credential_invalid'])
  expect(await failures({ holder: worker.did })).toEqual(['holder', 'credential_invalid'])
  expect(await failures({ nonce: 'n' })).toEqual(['presentation', 'credential_invalid'])
  expect(await failures({ require: [ruleFor(worker)] })).toEqual(['rule', 'credential_required'])
  expect(await failures({ require: [ruleFor(issuer, ',tier>2')] })).toEqual(['rule', 'credential_required'])
  expect(await failures({ require: ['domain:requester.test', worker.did] })).toEqual(['rule', 'forbidden'])
  issuer.crash()
  await net.clock.advance(MINUTE)
  expect(await failures()).toEqual(['status', 'status_unknown'])
  await issuer.start()
  await net.clock.advance(10 * MINUTE)
  expect(await failures()).toEqual(['validity', 'credential_invalid'])
})

test('the list that a forged credential names is not fetched', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { issuer, requester, worker } = await trio(net)
  const { credential } = await issue(issuer, requester, { format: 'eddsa-jcs-2022' })
  const { checks, code } = await verify(worker, { ...(credential as object), id: 'urn:other' })

  expect(code).toBe('credential_invalid')
  expect(checks.filter(({ ok }) => !ok)).toMatchObject([
    { name: 'signature' },
    { name: 'status', skipped: true },
  ])
  expect(fetches(net, worker)).toEqual([])
})

test('a credential with no status is valid, but meets only a rule that allows that', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { issuer, requester, worker } = await trio(net)
  const { credential } = await issue(issuer, requester, { status: false })

  expect((await verify(worker, credential)).checks.at(-1)).toMatchObject({
    name: 'status',
    ok: true,
    skipped: true,
  })
  expect((await verify(worker, credential, { require: [ruleFor(issuer)] })).failed).toEqual(['rule'])
  expect((await verify(worker, credential, { require: [ruleFor(issuer, ',allow-no-status')] })).valid).toBe(
    true,
  )
})

test.each(CREDENTIAL_FORMATS)(
  'a %s presentation is held to its audience, nonce, holder and time',
  async (format) => {
    await using net = createTestNetwork({ seed: 6 })
    const { issuer, requester, worker } = await trio(net)
    const { id } = await grant(issuer, requester, { format })
    const { presentation } = await requester.api.credentials.present({
      ids: [id],
      audience: worker.did,
      nonce: 'n',
    })
    const failed = async (more = {}, node = worker) => (await verify(node, presentation, more)).failed

    expect(
      await verify(worker, presentation, { nonce: 'n', holder: requester.did, require: [ruleFor(issuer)] }),
    ).toMatchObject({ valid: true, kind: 'presentation', holder: requester.did, credentials: [{ id }] })
    expect((await verify(worker, presentation)).checks).toContainEqual(
      expect.objectContaining({ name: 'nonce', skipped: true }),
    )
    expect(await failed({ nonce: 'other' })).toEqual(['nonce'])
    expect(await failed({ holder: issuer.did })).toEqual(['holder'])
    expect(await failed({ audience: 'other.test' })).toEqual(['audience'])
    expect(await failed({}, issuer)).toEqual(['audience'])
    expect(await failed({ audience: worker.did }, issuer)).toEqual([])
    expect(await visitor(net, worker).verdict(presentation)).toBe('credential_invalid')
    await net.clock.advance(10 * MINUTE)
    expect(await failed()).toEqual(['validity'])
  },
)

test.each(CREDENTIAL_FORMATS)(
  'a %s presentation with one expired credential is refused, naming it',
  async (format) => {
    await using net = createTestNetwork({ seed: 6 })
    const { issuer, requester, worker } = await trio(net)
    const [good, brief] = [
      await grant(issuer, requester, { format }),
      await grant(issuer, requester, { format, for: '1m' }),
    ]
    const { presentation } = await requester.api.credentials.present({ ids: [good.id, brief.id], nonce: 'n' })
    await net.clock.advance(2 * MINUTE)
    const { checks, error } = await verify(worker, presentation, { require: [ruleFor(issuer)] })

    expect(checks.filter(({ ok }) => !ok)).toMatchObject([{ name: 'validity', credential: brief.id }])
    expect(error).toMatchObject({
      code: 'credential_invalid',
      message: expect.stringContaining(`${brief.id} expired`),
    })
  },
)

test.each(CREDENTIAL_FORMATS)(
  'an outside %s presentation proves only what is about its signer',
  async (format) => {
    await using net = createTestNetwork({ seed: 6 })
    const { issuer, requester, worker } = await trio(net)
    const holder = await outsideIssuer({ name: 'holder', format })
    const failed = async (...subjects: { did: string }[]) => {
      const held = []
      for (const subject of subjects) held.push((await issue(issuer, subject, { format })).credential)
      const presentation = await holder.present(held, {
        audience: 'worker.test',
        nonce: 'n',
        nowMs: net.clock.now(),
      })
      return (await verify(worker, presentation, { nonce: 'n' })).failed
    }

    expect(await failed(holder)).toEqual([])
    expect(await failed(holder, requester)).toEqual(['holder'])
  },
)

test("a presentation is refused in another's name, or with nothing in it", async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { issuer, requester, worker } = await trio(net)
  const thief = await outsideIssuer({ name: 'thief' })
  const present = (iss: string, verifiableCredential: Json[]) =>
    thief.signJwt({ iss, vp: { '@context': [V1], type: ['VerifiablePresentation'], verifiableCredential } })
  const { credential } = await issue(issuer, requester)

  expect((await verify(worker, await present(requester.did, [credential]))).failed).toEqual(['signature'])
  expect((await verify(worker, await present(thief.did, []))).failed).toEqual(['validity'])
})

test('a JWT that names two subjects or two issuers is refused, naming both', async () => {
  await using net = createTestNetwork({ seed: 6 })
  const { requester, worker, offer } = await trio(net)
  const issuer = await outside(net)
  await offer({ allow: [ruleFor(issuer, ',allow-no-status')] })
  const guest = visitor(net, worker)
  const vc = { '@context': [V1], type: ['VerifiableCredential', TYPE], credentialSubject: { id: guest.did } }
  const sign = (more: object) => issuer.signJwt({ iss: issuer.did, sub: guest.did, vc: { ...vc, ...more } })
  expect(await guest.verdict(await sign({}))).toBe('admitted')

  for (const [more, first] of [
    [{ credentialSubject: { id: requester.did } }, guest.did],
    [{ issuer: { id: requester.did } }, issuer.did],
  ] as const) {
    const credential = await sign(more)
    const { code, error } = await guest.show(credential)
    expect(code).toBe('credential_invalid')
    for (const message of [error.message, (await verify(worker, credential)).error?.message]) {
      expect(message).toContain(first)
      expect(message).toContain(requester.did)
    }
  }
})
