import { describe, expect, test } from 'vitest'
import { CREDENTIAL_FORMATS, LIST_ENTRIES, readCredential } from '../../did/credential/index.ts'
import type { Json } from '../../did/json.ts'
import { createTestNetwork } from '../support/network.ts'
import { OUTSIDE_KINDS, outsideIssuer } from '../support/outside-credentials.ts'
import { callerOf, NEGOTIATE, pair, SUBMIT, submission } from './support.ts'
import {
  agentOf,
  audited,
  carried,
  fetches,
  grant,
  issue,
  MAX_AGE,
  OUTSIDE_DID,
  outcomeOf,
  outside,
  ruleFor,
  TYPE,
  trio,
  visitor,
  WANT_ECHO,
} from './trust-support.ts'

const REVOKED = { code: 'credential_revoked' }

describe.each(CREDENTIAL_FORMATS)('a %s credential', (format) => {
  test('admits until it is suspended or revoked, though terms are cached', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { issuer, requester, outcome, handler } = await trio(net)
    expect(await outcome()).toBe('credential_required')
    const { id } = await grant(issuer, requester, { format })
    expect(await outcome()).toBe('completed')

    const after = async (change: 'suspend' | 'resume' | 'revoke') => {
      await issuer.api.credentials[change]({ id })
      await net.clock.advance(MAX_AGE)
      return outcome()
    }
    expect(await after('suspend')).toBe('credential_revoked')
    expect(await after('resume')).toBe('completed')
    expect(await after('revoke')).toBe('credential_revoked')
    expect(handler).toHaveBeenCalledTimes(2)
    await expect(issuer.api.credentials.resume({ id })).rejects.toMatchObject({ code: 'conflict' })

    await grant(issuer, requester, { format })
    expect(await outcome()).toBe('completed')
  })

  test('is refused at every entry point once revoked', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { issuer, requester, worker, handler } = await trio(net)
    const rule = ruleFor(issuer)
    await worker.offer('hidden', handler, { allow: [rule], unlisted: true })
    await requester.offer('back', handler, { allow: [worker.did] })
    const { id, credential } = await grant(issuer, requester, { format })
    const { presentation } = await requester.api.credentials.present({ ids: [id], nonce: 'n' })
    const hand = await callerOf(net, requester)
    const agent = await agentOf(net, worker, 'agent', [rule])
    const back = { peer: requester.did, capability: 'back', input: 1 }
    const credentials = [credential]
    const codeOf = (call: Promise<unknown>) =>
      call.then(
        () => undefined,
        (error: { code: string }) => error.code,
      )
    const verify = async (one: Json) => (await worker.api.credentials.verify({ credential: one })).error?.code
    const tryAll = async (task: string) => ({
      shown: (await requester.api.peers.show({ peer: worker.did })).capabilities.map((one) => one.id),
      matched: (await requester.api.peers.match({ peer: worker.did, need: 'echo' })).items.length,
      codes: [
        (await hand.call(worker, NEGOTIATE, { ...WANT_ECHO, credentials })).code,
        (await hand.call(worker, SUBMIT, submission(task, { credentials }))).code,
        (await hand.call(worker, SUBMIT, submission(`${task}h`, { credentials, capability: 'hidden' }))).code,
        await codeOf(requester.api.credentials.add({ credential })),
        await verify(credential),
        await verify(presentation),
        await codeOf(worker.api.tasks.create({ ...back, require: [rule] })),
        await codeOf(agent.call('tasks.create', back)),
      ],
    })

    expect(await tryAll('a')).toEqual({
      shown: ['echo', 'hidden'],
      matched: 1,
      codes: Array(8).fill(undefined),
    })
    await issuer.api.credentials.revoke({ id })
    await net.clock.advance(MAX_AGE)
    expect(await tryAll('b')).toEqual({ shown: ['echo'], matched: 0, codes: Array(8).fill(REVOKED.code) })
  })
})

test.each(OUTSIDE_KINDS.flatMap((kind) => [OUTSIDE_DID, undefined].map((did) => ({ ...kind, did }))))(
  'an outside $format issuer on $curve, at $did, admits a node until it revokes',
  async (options) => {
    await using net = createTestNetwork({ seed: 3 })
    const issuer = await outside(net, options)
    const nodes = await pair(net, { offer: { allow: [ruleFor(issuer)] } })
    await nodes.requester.api.credentials.add({ credential: await issuer.credential(nodes.requester) })

    expect(await outcomeOf(net, nodes)()).toBe('completed')
    await issuer.publish({ set: [5] })
    await net.clock.advance(MAX_AGE)
    expect(await outcomeOf(net, nodes)()).toBe('credential_revoked')
  },
)

test('indexes are drawn at random and never twice, and a half-full list is followed by another', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const issuer = await net.join('issuer')
  const draw = async () => {
    const [entry] = readCredential((await issue(issuer, issuer, { format: 'vc+jwt' })).credential).status
    return { index: entry?.index as number, list: entry?.url.split('/')[4] as string }
  }
  const { list } = await draw()
  for (let index = 0; index < LIST_ENTRIES; index += 2) issuer.disk.set(`status-index/${list}/${index}`, '')
  issuer.disk.set(`status-count/${list}`, String(LIST_ENTRIES / 2 - 20))
  await issuer.restart()
  const slots = []
  for (let count = 0; count < 21; count++) slots.push(await draw())

  const indexes = slots.filter((slot) => slot.list === list).map(({ index }) => index)
  expect(new Set(indexes).size).toBe(20)
  expect(indexes.filter((index) => index % 2 === 0)).toEqual([])
  expect(indexes.filter((index) => !issuer.disk.has(`status-index/${list}/${index}`))).toEqual([])
  expect(indexes).not.toEqual(indexes.toSorted((a, b) => a - b))
  expect(issuer.keys('status-list/')).toHaveLength(2)
})

test('revocations made at the same moment all hold', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, worker } = await trio(net)
  const guest = visitor(net, worker)
  const calls = (issuer.process as NonNullable<typeof issuer.process>).api.credentials
  const all = await net.clock.run(
    Promise.all([1, 2, 3, 4, 5].map(() => calls.issue({ subject: guest.did, type: TYPE, format: 'vc+jwt' }))),
  )
  await net.clock.run(Promise.all(all.slice(1).map(({ id }) => calls.revoke({ id }))))

  const verdicts = []
  for (const { credential } of all) verdicts.push(await guest.verdict(credential))
  expect(verdicts).toEqual(['admitted', ...Array(4).fill(REVOKED.code)])
})

test('a node that is its own issuer fetches nothing, and a revocation holds at the next request', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const nodes = await pair(net)
  const { requester, worker } = nodes
  await nodes.offer({ allow: [ruleFor(worker)] })
  const { id } = await grant(worker, requester)

  expect(await outcomeOf(net, nodes)()).toBe('completed')
  await worker.api.credentials.revoke({ id })
  expect(await outcomeOf(net, nodes)()).toBe('credential_revoked')
  expect(fetches(net, worker)).toEqual([])
})

test('a did:key node issues only without a status, which a rule takes only if it says so', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const issuer = await net.join('issuer', { didMethod: 'key' })
  const nodes = await pair(net, { offer: { allow: [ruleFor(issuer)] } })
  await expect(issue(issuer, nodes.requester)).rejects.toMatchObject({
    code: 'unsupported',
    hint: expect.stringContaining('--no-status'),
  })
  const { id } = await grant(issuer, nodes.requester, { status: false })

  await expect(nodes.delegate()).rejects.toMatchObject({
    code: 'credential_invalid',
    message: expect.stringContaining('allow-no-status'),
  })
  await nodes.offer({ allow: [ruleFor(issuer, ',allow-no-status')] })
  expect(await outcomeOf(net, nodes)()).toBe('completed')
  await expect(issuer.api.credentials.revoke({ id })).rejects.toMatchObject({ code: 'conflict' })
})

test('allow-no-status does not excuse a status that is there', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, requester, offer, outcome } = await trio(net)
  await offer({ allow: [ruleFor(issuer, ',allow-no-status')] })
  await issuer.api.credentials.revoke({ id: (await grant(issuer, requester)).id })

  expect(await outcome()).toBe('credential_revoked')
})

test('what cannot be issued is refused, and leaves nothing behind', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const issuer = await net.join('issuer')
  const orders = [
    { type: 'TaskReceipt' },
    { type: 'BitstringStatusListCredential' },
    { claims: { id: 'did:web:other.test' } },
    ...CREDENTIAL_FORMATS.flatMap((format) => [
      { format, claims: { text: 'x'.repeat(70_000) } },
      { format, for: '5000000d' },
      { format, for: '104000000d' },
    ]),
  ]
  for (const order of orders)
    await expect(issue(issuer, issuer, order)).rejects.toMatchObject({
      code: expect.stringMatching(/^(invalid_input|credential_invalid)$/),
    })
  expect([...issuer.keys('credential-'), ...issuer.keys('status-')]).toEqual([])
})

test('each wrong credential is refused with its fault, and with what is needed from whom', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, requester, worker, offer } = await trio(net)
  await offer({ allow: [ruleFor(issuer, ',tier>=2')] })
  const guest = visitor(net, worker)
  const claims = { tier: 2 }
  const one = async (...args: Parameters<typeof issue>) => (await issue(...args)).credential
  const low = (await one(issuer, guest, { claims: { tier: 1 }, format: 'eddsa-jcs-2022' })) as any
  const wrong: [Json[], string, string][] = [
    [[], 'credential_required', 'showed none'],
    [[await one(issuer, requester, { claims })], 'credential_invalid', `so it is not that of ${guest.did}`],
    [[await one(requester, guest, { claims })], 'credential_required', 'not trusted for that'],
    [[await one(issuer, guest, { claims, type: 'Other' })], 'credential_required', 'of another type'],
    [[low], 'credential_required', 'does not have tier>=2'],
    [[{ ...low, credentialSubject: { id: guest.did, tier: 2 } }], 'credential_invalid', 'is not signed by'],
    [[await one(issuer, guest, { claims, for: '1s' })], 'credential_invalid', 'expired at'],
    [['junk'], 'credential_invalid', 'cannot be read'],
  ]
  await net.clock.advance(2000)

  for (const [shown, code, fault] of wrong) {
    const { error } = await guest.show(...shown)
    expect(error.data).toMatchObject({
      retryable: false,
      details: { code, required: [{ type: TYPE, issuers: [issuer.did] }] },
    })
    expect(error.message).toContain(fault)
    expect(error.message).toContain(`a credential of type ${TYPE} with tier>=2 from ${issuer.did}`)
  }
  expect(fetches(net, worker)).toEqual([])
  const good = await one(issuer, guest, { claims })
  expect(await guest.verdict(...wrong.flatMap(([shown]) => shown), good)).toBe('admitted')
})

test('an expired credential is refused for good, even while its issuer is down', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, worker } = await trio(net)
  const guest = visitor(net, worker)
  const { credential } = await issue(issuer, guest, { for: '1s' })
  issuer.crash()
  await net.clock.advance(2000)

  expect(await guest.verdict(credential)).toBe('credential_invalid')
})

/** A JWT that names no key, as did-jwt-vc makes them, under the signature of another. */
async function forge(issuer: Awaited<ReturnType<typeof outside>>, subject: { did: string }) {
  const [real, other] = (await Promise.all(
    [5, 6].map((index) => issuer.credential(subject, index)),
  )) as string[]
  return `${real?.replace(/[^.]*$/, '')}${other?.split('.')[2]}`
}

test('a forgery in the name of a did:key is never taken for a key that may be new', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const issuer = await outside(net, {})
  const { worker } = await pair(net, { offer: { allow: [ruleFor(issuer)] } })
  const guest = visitor(net, worker)
  const forged = await forge(issuer, guest)

  for (let tries = 0; tries < 3; tries++) expect(await guest.verdict(forged)).toBe('credential_invalid')
})

test('a node holds only what is about itself, and keeps what it cannot check just now', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, requester, worker, outcome } = await trio(net)
  const { id, credential } = await issue(issuer, requester)
  await expect(worker.api.credentials.add({ credential })).rejects.toMatchObject({
    code: 'credential_invalid',
  })
  issuer.crash()
  expect(await requester.api.credentials.add({ credential })).toMatchObject({ unchecked: expect.any(String) })
  await issuer.start()
  await requester.restart()

  expect(await outcome()).toBe('completed')
  await requester.api.credentials.remove({ id })
  expect(await outcome()).toBe('credential_required')
})

test('only the credentials that were asked for ever leave, in either direction', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, requester, worker, offer, delegate, handler } = await trio(net)
  const other = await net.join('other')
  await offer({ allow: [ruleFor(issuer, ',tier>=2')] })
  await worker.offer('all', handler, { allow: [ruleFor(issuer, '', 'VerifiableCredential')] })
  const fill = async (holder: typeof worker) => [
    await grant(issuer, holder, { claims: { tier: 2 } }),
    await grant(issuer, holder, { claims: { tier: 1 } }),
    await grant(issuer, holder, { claims: { tier: 2 }, type: 'Other' }),
    await grant(other, holder, { claims: { tier: 2 } }),
  ]
  const [ours, theirs] = [await fill(requester), await fill(worker)]
  let answers = ''
  net.intercept({ to: worker }, async (pass) => {
    const response = await pass()
    answers += Buffer.from(response.body).toString()
    return response
  })
  const told = () => theirs.map(({ credential }) => answers.includes(credential as string))

  await delegate()
  await requester.api.peers.show({ peer: worker.did })
  await requester.api.peers.match({ peer: worker.did, need: 'all' })
  await expect(requester.delegate(worker.did, 'all', 1)).rejects.toMatchObject({
    code: 'credential_required',
  })
  expect(told()).toEqual([false, false, false, false])
  await delegate('hi', { require: [ruleFor(issuer, ',tier>=2')] })
  await net.settle()

  expect(told()).toEqual([true, false, false, false])
  expect(ours.map(({ credential }) => carried(net, {}, credential))).toEqual([true, false, false, false])
  expect(theirs.filter(({ credential }) => carried(net, { to: other }, credential))).toEqual([])
})

test('a caller whom its DID admits is asked for no credential', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, requester, worker, offer, outcome } = await trio(net)
  await offer({ allow: [ruleFor(issuer), requester.did] })
  const { credential } = await grant(issuer, requester)

  expect(await outcome()).toBe('completed')
  await requester.api.peers.match({ peer: worker.did, need: 'echo' })
  expect(carried(net, {}, credential)).toBe(false)
})

test('an unlisted offer is seen and used by a holder, and waits for its issuer like any other', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, requester, worker, outcome, delegate, states } = await trio(net, { unlisted: true })
  const shown = async () => (await requester.api.peers.show({ peer: worker.did })).capabilities
  expect([await shown(), await outcome()]).toEqual([[], 'not_found'])
  await grant(issuer, requester)
  expect([await shown(), await outcome()]).toMatchObject([[{ id: 'echo' }], 'completed'])

  issuer.crash()
  await worker.restart()
  const id = await delegate()
  await net.clock.advance(5000)
  await issuer.start()
  await net.settle()
  expect(await states(id)).toEqual(['completed', 'completed'])
})

test('nothing that an outsider shows tells an unlisted offer from one that is not there', async () => {
  const answersFor = async (name: string) => {
    await using net = createTestNetwork({ seed: 3 })
    const issuer = await outside(net)
    const { worker } = await pair(net, { offer: { allow: [ruleFor(issuer)], unlisted: true } })
    const guest = visitor(net, worker)
    const forged = await forge(issuer, guest)
    const untrusted = await (await outsideIssuer()).issue({ subject: guest.did, type: TYPE, nowMs: 1e12 })
    const errors = []
    for (const shown of ['junk', untrusted, await issuer.credential(worker), forged, forged, forged]) {
      const body = { intent: {}, requiredCapabilities: [name], credentials: [shown] }
      errors.push((await guest.call(worker, NEGOTIATE, body)).error)
    }
    return JSON.stringify(errors).replaceAll(name, 'NAME').replaceAll(worker.did, 'WORKER')
  }

  expect(await answersFor('echo')).toBe(await answersFor('ohce'))
})

test('a change to a set holds at the next request, and a removed set admits nobody', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, requester, worker, offer, outcome, delegate } = await trio(net)
  const { trust } = worker.api
  await grant(issuer, requester)
  await expect(offer({ allow: [ruleFor('set:guild')] })).rejects.toMatchObject({ code: 'not_found' })
  await trust.add({ name: 'guild', issuers: [OUTSIDE_DID] })
  expect(await offer({ allow: [ruleFor('guild')] })).toMatchObject({ allow: [ruleFor('set:guild')] })

  expect(await outcome()).toBe('credential_required')
  await trust.add({ name: 'guild', issuers: [issuer.url, issuer.did] })
  await worker.restart()
  expect((await trust.list()).items).toEqual([{ name: 'guild', issuers: [OUTSIDE_DID, issuer.did] }])
  expect(await outcome()).toBe('completed')
  await trust.remove({ name: 'guild', issuer: issuer.did })
  expect(await outcome()).toBe('credential_required')
  await trust.add({ name: 'guild', issuers: [issuer.did] })
  expect(await outcome()).toBe('completed')
  await trust.remove({ name: 'guild' })
  expect(await outcome()).toBe('credential_required')
  await expect(delegate()).rejects.toThrow('from an empty set of issuers')
})

test('a name that is both a set and a peer must be spelled out', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, worker, offer } = await trio(net)
  await worker.api.peers.add({ name: 'guild', peer: issuer.did })
  expect((await offer({ allow: [ruleFor('guild')] })).allow).toEqual([ruleFor(issuer)])
  await worker.api.trust.add({ name: 'guild', issuers: [OUTSIDE_DID] })

  await expect(offer({ allow: [ruleFor('guild')] })).rejects.toMatchObject({
    code: 'conflict',
    hint: expect.stringContaining('@set:guild'),
  })
  expect((await offer({ allow: [ruleFor('set:guild')] })).allow).toEqual([ruleFor('set:guild')])
})

test('a block wins over a credential, and a credential block rules out those that it describes', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, requester, worker, outcome } = await trio(net)
  const { credential } = await grant(issuer, requester, { claims: { country: 'XX' } })
  const whileBlocked = async (who: string) => {
    await worker.api.blocks.add({ who })
    const { valid } = await worker.api.credentials.verify({ credential, require: [ruleFor(issuer)] })
    const result = [await outcome(), valid]
    await worker.api.blocks.remove({ who })
    return result
  }

  expect(await whileBlocked(ruleFor(issuer, ',country=YY'))).toEqual(['completed', true])
  expect(await whileBlocked(ruleFor(issuer, ',country=XX'))).toEqual(['credential_invalid', false])
  expect(await whileBlocked(requester.did)).toEqual(['forbidden', false])
  expect(await whileBlocked('domain:requester.test')).toEqual(['forbidden', false])
  expect(await outcome()).toBe('completed')
})

test("a caller who has shown a credential is not held to the strangers' rate until it is revoked", async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, worker } = await trio(net, {}, { limits: { strangerRate: 2 } })
  const guest = visitor(net, worker)
  const { id, credential } = await issue(issuer, guest)
  const burst = async () => {
    const verdicts = new Set<string>()
    for (let count = 0; count < 10; count++) verdicts.add(await guest.verdict(credential))
    return [...verdicts]
  }

  expect(await burst()).toEqual(['admitted'])
  await issuer.api.credentials.revoke({ id })
  await net.clock.advance(MAX_AGE)
  expect(await burst()).toEqual(['credential_revoked', 'rate_limited'])
})

test('the list gives held and then issued credentials once each, whatever the size of a page', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const [issuer, node] = [await net.join('issuer'), await net.join('node')]
  const [held, issued]: [string[], string[]] = [[], []]
  for (let count = 0; count < 3; count++) {
    held.push((await grant(issuer, node)).id)
    issued.unshift((await issue(node, issuer)).id)
  }
  const walk = async (limit: number, role?: 'held' | 'issued') => {
    const ids: string[] = []
    let cursor: string | undefined
    do {
      const page = await node.api.credentials.list({ limit, role, cursor })
      expect(page.items.length).toBeLessThanOrEqual(limit)
      ids.push(...page.items.map(({ id }) => id))
      cursor = page.next
    } while (cursor !== undefined)
    return ids
  }

  for (let limit = 1; limit <= 7; limit++) {
    const first = await walk(limit, 'held')
    expect(first.toSorted()).toEqual(held)
    expect(await walk(limit, 'issued')).toEqual(issued)
    expect(await walk(limit)).toEqual([...first, ...issued])
  }
})

test('the audit log has each issuance, change of status and decision, and no claim', async () => {
  await using net = createTestNetwork({ seed: 3 })
  const { issuer, requester, worker, offer, outcome } = await trio(net)
  await offer({ allow: [ruleFor(issuer, ',tier>=2')] })
  const { id, credential } = await grant(issuer, requester, { claims: { tier: 2, owner: 'Mallory Smith' } })
  await outcome()
  await worker.api.credentials.verify({ credential })
  issuer.crash()
  await net.clock.advance(MAX_AGE)
  await outcome('hi', { deadline: '2s' })
  await issuer.start()
  for (const change of ['suspend', 'suspend', 'resume', 'revoke'] as const)
    await issuer.api.credentials[change]({ id, reason: 'audit' })
  await net.clock.advance(MAX_AGE)
  await outcome()

  expect(audited(issuer, 'credential.')).toMatchObject(
    ['issued', 'suspended', 'resumed', 'revoked'].map((verb) => ({
      type: `credential.${verb}`,
      credential: id,
      peer: requester.did,
    })),
  )
  const facts = { peer: requester.did, credential: id, issuer: issuer.did }
  expect(audited(worker, 'task.accepted')).toMatchObject([{ ...facts, rule: ruleFor(issuer, ',tier>=2') }])
  for (const code of ['status_unknown', 'credential_revoked'])
    expect(audited(worker, 'request.refused')).toContainEqual(expect.objectContaining({ ...facts, code }))
  expect(audited(worker, 'credential.')).toMatchObject([{ type: 'credential.checked', valid: true }])
  expect(audited(requester, 'credential.')).toMatchObject([{ type: 'credential.added', credential: id }])
  const logs = JSON.stringify([issuer, requester, worker].map((node) => [audited(node), node.logs]))
  expect(logs).not.toContain('Mallory')
  expect(logs).not.toContain((credential as string).split('.')[1])
})
