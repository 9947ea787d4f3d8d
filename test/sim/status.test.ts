import { gzipSync } from 'node:zlib'
import { expect, test, vi } from 'vitest'
import type { SettingsInput } from '../../config/settings.ts'
import { encodeList } from '../../did/credential/index.ts'
import type { Json } from '../../did/json.ts'
import { answerWith, createTestNetwork, delay, dropAnswer, type TestNetwork } from '../support/network.ts'
import { type OutsideOptions, outsideIssuer, V2 } from '../support/outside-credentials.ts'
import { both, DAY, HOUR, MINUTE, NEGOTIATE, SUBMIT } from './support.ts'
import {
  fetches,
  grant,
  issue,
  LIST_URL,
  MAX_AGE,
  OUTSIDE_DID,
  outside,
  ruleFor,
  trio,
  visitor,
  WANT_ECHO,
} from './trust-support.ts'

/** A worker that trusts an outside issuer, and a guest with the credential at index 5 of its list. */
async function gated(net: TestNetwork, settings?: SettingsInput, options?: OutsideOptions) {
  const issuer = await outside(net, { did: OUTSIDE_DID, format: 'vc+jwt', ...options })
  const worker = await net.join('worker', settings)
  await worker.offer('echo', (input) => input, { allow: [ruleFor(issuer)] })
  const guest = visitor(net, worker)
  const credential = await issuer.credential(guest)
  /** A list that no library would make. */
  const handmade = (encodedList: string, more: object = {}) =>
    issuer.signJwt(
      {
        '@context': [V2],
        id: LIST_URL,
        type: ['VerifiableCredential', 'BitstringStatusListCredential'],
        issuer: issuer.did,
        credentialSubject: { type: 'BitstringStatusList', statusPurpose: 'revocation', encodedList, ...more },
      },
      { typ: 'vc+jwt', kid: issuer.keyId },
    )
  return { issuer, worker, guest, credential, handmade, verdict: () => guest.verdict(credential) }
}
type Gated = Awaited<ReturnType<typeof gated>>

// A document is cached for five minutes, so the later outages begin as it is about to lapse.
test.each([0, 200, 235, 265, 295])(
  'with the issuer down after %i s, a holder is admitted until the list is too old, and again on its return',
  async (seconds) => {
    await using net = createTestNetwork({ seed: 4 })
    const { issuer, worker } = await trio(net)
    const guest = visitor(net, worker)
    const { credential } = await issue(issuer, guest, { format: 'vc+jwt' })
    await guest.verdict(credential)
    await net.clock.advance(seconds * 1000)
    issuer.crash()
    const fetchedAtMs = fetches(net, worker).at(-1)?.atMs as number

    await net.clock.advance(fetchedAtMs + MAX_AGE - 500 - net.clock.monotonic())
    expect(await guest.verdict(credential)).toBe('admitted')
    await net.clock.advance(500)
    expect((await guest.show(credential)).error.data).toMatchObject({
      retryable: true,
      details: { code: 'status_unknown' },
    })
    await issuer.start()
    await net.clock.advance(2000)
    expect(await guest.verdict(credential)).toBe('admitted')
  },
)

/** The worker's lists have lapsed, and their issuer is down. */
async function inOutage(net: TestNetwork, hasTerms: boolean) {
  const nodes = await trio(net)
  await grant(nodes.issuer, nodes.requester)
  if (hasTerms) await nodes.outcome()
  nodes.handler.mockClear()
  nodes.issuer.crash()
  await net.clock.advance(MAX_AGE)
  return nodes
}

test.each([true, false])('a task waits for the issuer to return (cached terms: %s)', async (hasTerms) => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, requester, delegate, states, handler } = await inOutage(net, hasTerms)
  const id = await delegate()
  await net.clock.advance(2 * MINUTE)
  expect(await requester.task(id)).toMatchObject({ state: 'queued', waiting: { code: 'status_unknown' } })

  await issuer.start()
  await net.settle()
  expect(await states(id)).toEqual(both('completed'))
  expect(handler).toHaveBeenCalledOnce()
})

test.each([true, false])(
  'a task that waits in vain expires, and says why (cached terms: %s)',
  async (hasTerms) => {
    await using net = createTestNetwork({ seed: 4 })
    const { issuer, requester, worker, delegate, handler } = await inOutage(net, hasTerms)
    const id = await delegate('hi', { deadline: '1m' })
    await net.clock.advance(MINUTE + 1000)
    expect(await requester.task(id)).toMatchObject({ state: 'expired', error: { code: 'status_unknown' } })

    await issuer.start()
    await net.clock.advance(5 * MINUTE)
    await expect(worker.task(id)).rejects.toMatchObject({ code: 'not_found' })
    expect(handler).not.toHaveBeenCalled()
  },
)

test('a task whose refusal was lost expires too, and never runs', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, requester, worker, delegate, handler } = await inOutage(net, true)
  net.intercept({ method: SUBMIT }, dropAnswer, 1)
  const id = await delegate('hi', { deadline: '1m' })
  await net.clock.advance(2 * MINUTE)
  expect(await requester.task(id)).toMatchObject({ state: 'expired', error: { code: 'status_unknown' } })

  await issuer.start()
  await net.clock.advance(5 * MINUTE)
  await expect(worker.task(id)).rejects.toMatchObject({ code: 'not_found' })
  expect(handler).not.toHaveBeenCalled()
})

test('a task whose acceptance was lost learns its result, though no status can be had by then', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, requester, worker, delegate, states, handler } = await trio(net)
  await grant(issuer, requester)
  const lifts = [
    net.intercept({ method: SUBMIT }, dropAnswer),
    net.intercept({ to: requester, method: 'anpnode.task.update' }, answerWith(502)),
  ]
  const id = await delegate('hi', { deadline: '1m' })
  issuer.crash()
  await net.clock.advance(2 * MINUTE)
  await worker.restart()
  lifts[0]?.()
  await net.clock.advance(MINUTE)

  expect(await states(id)).toEqual(both('completed'))
  expect(handler).toHaveBeenCalledOnce()
})

const ROOMY = { limits: { strangerRate: 1000, openRequests: 4000 } }

async function rush(
  net: TestNetwork,
  { worker, guest }: Pick<Gated, 'worker' | 'guest'>,
  credential: Json,
  count: number,
) {
  const body = { ...WANT_ECHO, credentials: [credential] }
  const texts = await Promise.all(Array.from({ length: count }, () => guest.sign(worker, NEGOTIATE, body)))
  const sent = texts.map(async (text) => {
    const response = await worker.process?.fetch(
      new Request(`${worker.url}/anp`, { method: 'POST', body: text }),
    )
    const answer: any = await response?.json()
    return answer.result?.status
  })
  return new Set(await net.clock.run(Promise.all(sent)))
}

test('1,000 requests at once cause one fetch of the list and one of the document', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const nodes = await gated(net, ROOMY)

  expect(await rush(net, nodes, nodes.credential, 1000)).toEqual(new Set(['accepted']))
  expect(net.trips().map(({ url }) => url)).toEqual([nodes.issuer.documentUrl, LIST_URL])
})

test("many requests at once cause one fetch of each of a node's two lists", async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, worker } = await trio(net, {}, ROOMY)
  const guest = visitor(net, worker)
  const { credential } = await issue(issuer, guest)

  expect(await rush(net, { worker, guest }, credential, 100)).toEqual(new Set(['accepted']))
  const purposes = fetches(net, worker).map(({ url }) => url.split('/').at(-1) as string)
  expect(purposes.toSorted()).toEqual(['revocation', 'suspension'])
})

test('a list in use is refreshed ahead, so that no request waits, and an idle one is let go', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, worker } = await trio(net)
  const guest = visitor(net, worker)
  const { credential } = await issue(issuer, guest, { format: 'vc+jwt' })
  net.intercept({ to: issuer }, delay(2000))
  await guest.verdict(credential)

  for (let count = 0; count < 40; count++) {
    await net.clock.advance(17_000)
    const beforeMs = net.clock.monotonic()
    expect(await guest.verdict(credential)).toBe('admitted')
    expect(net.clock.monotonic() - beforeMs).toBeLessThan(100)
  }
  expect(fetches(net, worker).length).toBeLessThan(2 * 26)
  await net.clock.advance(6 * MAX_AGE)
  const count = net.trips().length
  await net.clock.advance(HOUR)
  expect(net.trips()).toHaveLength(count)
})

test('an issuer that fails is asked once a second at most, however many requests come', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, worker, verdict } = await gated(net)
  issuer.pages.set(LIST_URL, answerWith(502))
  for (let count = 0; count < 10; count++) expect(await verdict()).toBe('status_unknown')

  expect(fetches(net, worker)).toHaveLength(1)
})

test("a slow answer does not stretch a list's age", async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, verdict } = await gated(net, { trust: { statusMaxAge: '2s' } })
  const body = await issuer.list()
  issuer.pages.set(LIST_URL, (_pass, trip, clock) => {
    const pass = () => answerWith(200, {}, body)(_pass, trip, clock)
    return delay(3000)(pass, trip, clock)
  })

  expect(await verdict()).toBe('status_unknown')
})

test('a cached list is not used past its own end', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, verdict } = await gated(net)
  await issuer.publish({ validUntilMs: net.clock.now() + 10_000 })
  expect(await verdict()).toBe('admitted')
  await net.clock.advance(10_000)

  expect(await verdict()).toBe('status_unknown')
})

test('the cache is bounded, and a revocation outlasts its place in it', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, worker, guest, verdict } = await gated(net, { limits: { statusList: '16KiB' } })
  await issuer.publish({ set: [5] })
  expect(await verdict()).toBe('credential_revoked')
  for (let number = 2; number < 10; number++) {
    const url = `https://outside.test/lists/${number}`
    await issuer.publish({ url })
    const status = [{ purpose: 'revocation' as const, url, index: 5 }]
    expect(await guest.verdict(await issuer.credential(guest, 5, { status }))).toBe('admitted')
  }
  const before = fetches(net, worker).length
  await net.clock.advance(MAX_AGE * 0.75)

  expect(fetches(net, worker).length - before).toBe(3)
  await issuer.publish()
  expect(await verdict()).toBe('credential_revoked')
})

test.each([false, true])('an older list cannot lift a suspension (restart: %s)', async (restarts) => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, worker, guest } = await gated(net)
  const purpose = 'suspension'
  const credential = await issuer.credential(guest, 5, { status: [{ purpose, url: LIST_URL, index: 5 }] })
  const older = await issuer.list({ purpose })
  await net.clock.advance(1000)
  await issuer.publish({ purpose, set: [5] })
  expect(await guest.verdict(credential)).toBe('credential_revoked')

  issuer.serve(older)
  await (restarts ? worker.restart() : net.clock.advance(MAX_AGE))
  expect((await guest.show(credential)).error.message).toContain('older than one already seen')
  await issuer.publish({ purpose })
  await net.clock.advance(1000)
  expect(await guest.verdict(credential)).toBe('admitted')
})

test('a revocation once seen is never cleared, by a newer list, a restart or an outage', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, worker, guest, verdict } = await gated(net)
  await issuer.publish({ set: [5] })
  expect(await verdict()).toBe('credential_revoked')

  await net.clock.advance(1000)
  await issuer.publish({ set: [9] })
  await net.clock.advance(MAX_AGE)
  expect(await verdict()).toBe('credential_revoked')
  await worker.restart()
  expect(await verdict()).toBe('credential_revoked')
  expect(await guest.verdict(await issuer.credential(guest, 6))).toBe('admitted')

  issuer.pages.delete(LIST_URL)
  await worker.restart()
  expect(await verdict()).toBe('credential_revoked')
  expect(await guest.verdict(await issuer.credential(guest, 6))).toBe('status_unknown')
  // Without the issuer's document, not even the signature can be checked.
  issuer.pages.clear()
  await worker.restart()
  expect(await verdict()).toBe('status_unknown')
})

const payloadOf = (jwt: string) => Buffer.from(jwt.split('.')[1] as string, 'base64url').toString()

test.each<[string, (nodes: Gated, nowMs: number) => Promise<string | number>, string]>([
  ['gives 502', async () => 502, 'HTTP 502'],
  ['redirects', async () => 302, 'HTTP 302'],
  ['is a web page', async () => '<html>', 'not a well-formed'],
  ['is unsigned', async ({ issuer }) => payloadOf(await issuer.list()), 'is not signed'],
  [
    "is another issuer's",
    async (_nodes, nowMs) => (await outsideIssuer({ name: 'other' })).statusList({ url: LIST_URL, nowMs }),
    'it is not issued by',
  ],
  [
    'is forged',
    async (_nodes, nowMs) =>
      (await outsideIssuer({ name: 'other', did: OUTSIDE_DID, format: 'vc+jwt' })).statusList({
        url: LIST_URL,
        nowMs,
      }),
    'is not signed by its issuer',
  ],
  ['has another id', ({ issuer }) => issuer.list({ url: `${LIST_URL}0` }), 'has an id that is not that URL'],
  ['has another purpose', ({ issuer }) => issuer.list({ purpose: 'suspension' }), 'of revocation'],
  [
    'has expired',
    ({ issuer }, nowMs) => issuer.list({ nowMs: nowMs - HOUR, validUntilMs: nowMs }),
    'expired at',
  ],
  ['is from the future', ({ issuer }, nowMs) => issuer.list({ nowMs: nowMs + HOUR }), 'is not valid until'],
  ['is too short', ({ handmade }) => handmade(encodeList(new Uint8Array(16))), 'must have at least'],
  ['is not gzip', ({ handmade }) => handmade('uAAAA'), 'not gzip'],
  [
    'is a gzip bomb',
    ({ handmade }) => {
      const members = Buffer.concat(Array(64).fill(gzipSync(new Uint8Array(2 ** 20))))
      return handmade(`u${members.toString('base64url')}`)
    },
    'limits.statusList',
  ],
])('the status is unknown if the list %s', async (_fault, make, reason) => {
  await using net = createTestNetwork({ seed: 4 })
  const nodes = await gated(net, { limits: { statusList: '64KiB' } })
  const { issuer, guest, credential } = nodes
  const answer = await make(nodes, net.clock.now())
  issuer.pages.set(LIST_URL, typeof answer === 'number' ? answerWith(answer) : answerWith(200, {}, answer))

  const { code, error } = await guest.show(credential)
  expect([code, error.message]).toEqual(['status_unknown', expect.stringContaining(reason)])
  await issuer.publish()
  await net.clock.advance(MAX_AGE)
  expect(await nodes.verdict()).toBe('admitted')
})

test('an index is read from the top bit, and one that is no number or past the end is invalid', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, guest, handmade } = await gated(net)
  issuer.serve(await handmade(encodeList(new Uint8Array(16_384).fill(0xc0, 0, 1))))
  const verdicts = []
  for (const index of [0, 1, 6, 7, 131_071, 131_072, -1, 'abc'])
    verdicts.push(await guest.verdict(await issuer.credential(guest, index as number)))

  expect(verdicts).toEqual([
    ...Array(2).fill('credential_revoked'),
    ...Array(3).fill('admitted'),
    ...Array(3).fill('credential_invalid'),
  ])
})

test('a StatusList2021 is read, for entries of its own kind', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, guest, verdict } = await gated(net, {}, { format: 'jwt' })
  const kind = 'StatusList2021Entry'
  await issuer.publish({ kind, set: [9] })
  const at = (index: number) =>
    issuer.credential(guest, index, { status: [{ kind, purpose: 'revocation', url: LIST_URL, index }] })

  expect(await guest.verdict(await at(9))).toBe('credential_revoked')
  expect(await guest.verdict(await at(8))).toBe('admitted')
  expect(await verdict()).toBe('status_unknown')
})

test.each([-30_000, -2 * MINUTE, 2 * MINUTE])(
  "a jump of %i ms in the verifier's clock lets no list outlive its age",
  async (jumpMs) => {
    await using net = createTestNetwork({ seed: 4 })
    const { issuer, worker, credential } = await gated(net)
    const verify = async () => (await worker.api.credentials.verify({ credential })).error?.code
    await net.clock.advance(5 * MINUTE)
    expect(await verify()).toBeUndefined()
    issuer.pages.delete(LIST_URL)
    await net.clock.advance(MAX_AGE - 5000)
    worker.skewMs = jumpMs
    await net.clock.advance(5000)

    expect(await verify()).toBe('status_unknown')
  },
)

test("an issuer's lists are taken again as soon as its clock is put right", async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, worker } = await trio(net)
  const guest = visitor(net, worker)
  const [kept, dropped] = [await issue(issuer, guest), await issue(issuer, guest)]
  issuer.skewMs = DAY
  await issuer.api.credentials.revoke({ id: dropped.id })
  expect(await guest.verdict(kept.credential)).toBe('status_unknown')

  issuer.skewMs = 0
  await net.clock.advance(2000)
  expect(await guest.verdict(kept.credential)).toBe('admitted')
  expect(await guest.verdict(dropped.credential)).toBe('credential_revoked')
})

test('an issuer whose clock is set back can still revoke', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, worker } = await trio(net)
  const guest = visitor(net, worker)
  const { id, credential } = await issue(issuer, guest)
  await net.clock.advance(5 * MINUTE)
  expect(await guest.verdict(credential)).toBe('admitted')
  issuer.skewMs = -10 * MINUTE
  await issuer.api.credentials.revoke({ id })
  await net.clock.advance(MAX_AGE)

  expect(await guest.verdict(credential)).toBe('credential_revoked')
})

test("a list is fetched through the egress guard, on the word of its issuer's document", async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { issuer, verdict } = await gated(net, { limits: { statusList: '1MiB' } })
  const carry = vi.spyOn(net, 'carry')
  await verdict()

  const request = carry.mock.calls.map((call) => call[2]).find(({ url }) => url === LIST_URL)
  expect(request?.source).toBe(issuer.documentUrl)
  expect(request?.maxBytes).toBeLessThan(3 * 2 ** 20)
})
