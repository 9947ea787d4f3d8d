import { once } from 'node:events'
import { existsSync, readFileSync } from 'node:fs'
import { createServer, request } from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { gzipSync } from 'node:zlib'
import { verifyCredential } from 'did-jwt-vc'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { securedText } from '../../cli/credential-text.ts'
import { type Envelope, frame, SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { signOrigin } from '../../protocol/origin-proof.ts'
import { TASK_PROFILE } from '../../protocol/task.ts'
import { party } from '../did/fixtures.ts'
import { offerCommand, refusal, tryTask } from '../e2e/fixtures.ts'
import {
  bazaarCheckStatus,
  bazaarVerify,
  type OutsideOptions,
  outsideIssuer,
  outsideResolver,
  V2,
} from '../support/outside-credentials.ts'
import { createSandbox, type Daemon, listenOnLoopback, Sandbox, until } from '../support/processes.ts'
import { requireThat } from './support.ts'

const MAX_AGE_MS = 1500
const INDEX = 94_567

const sandbox = new Sandbox()
let holder: Daemon
let worker: Daemon

beforeAll(async () => {
  const env = { ANP_NODE_TRUST_STATUS_MAX_AGE: `${MAX_AGE_MS}ms` }
  ;[holder, worker] = await sandbox.startAll(['holder', 'worker'], env)
})
afterAll(() => sandbox.clear())

// A DID names an HTTPS URL, and nodes on localhost speak plain HTTP.
const fetchJson = async (url: string) => (await fetch(url.replace(/^https:/, 'http:'))).json()

test("stock did-jwt-vc verifies a node's JWT, and Digital Bazaar sees it revoked", async () => {
  const { id, credential } = await worker.must('credential', 'issue', holder.url, '--type', 'Audited')
  const verify = (jwt: string) =>
    verifyCredential(jwt, outsideResolver(fetchJson), { proofPurpose: 'assertionMethod' })
  expect((await verify(credential)).verifiableCredential).toMatchObject({
    issuer: { id: worker.did },
    credentialSubject: { id: holder.did },
  })
  await expect(verify(credential.replace(/[^.]+$/, 'A'.repeat(86)))).rejects.toThrow('invalid_signature')
  expect(await bazaarCheckStatus(credential, fetchJson)).toMatchObject({ revocation: false })
  await worker.must('credential', 'revoke', id)
  expect(await bazaarCheckStatus(credential, fetchJson)).toMatchObject({ revocation: true })
})

test("Digital Bazaar verifies a node's eddsa-jcs-2022 credential, and sees it suspended and revoked", async () => {
  const words = ['--type', 'Audited', '--format', 'eddsa-jcs-2022', '--claim', 'city=Zürich']
  const { id, credential } = await worker.must('credential', 'issue', holder.url, ...words)
  expect(await bazaarVerify(credential, fetchJson, Date.now())).toMatchObject({ verified: true })
  const forged = { ...credential, credentialSubject: { ...credential.credentialSubject, city: 'Bern' } }
  expect(await bazaarVerify(forged, fetchJson, Date.now())).toMatchObject({ verified: false })
  expect(await bazaarCheckStatus(credential, fetchJson)).toEqual({ revocation: false, suspension: false })
  await worker.must('credential', 'suspend', id)
  expect(await bazaarCheckStatus(credential, fetchJson)).toEqual({ revocation: false, suspension: true })
  await worker.must('credential', 'revoke', id)
  expect(await bazaarCheckStatus(credential, fetchJson)).toMatchObject({ revocation: true })
})

/** A did:web made of outside code, with its document and list on a server of its own. */
async function startIssuer(options: OutsideOptions, kind?: 'StatusList2021Entry') {
  const site = { list: '', fetches: 0, opened: Promise.resolve(true) }
  const { port, close } = await listenOnLoopback(
    createServer(({ url }, response) => {
      if (url !== '/list') return void response.end(JSON.stringify(issuer.document))
      site.fetches++
      void site.opened.then(() => response.end(site.list))
    }),
  )
  onTestFinished(close)
  const url = `http://localhost:${port}/list`
  const issuer = await outsideIssuer({ ...options, did: `did:web:localhost%3A${port}` })
  const publish = async (set: number[]) =>
    (site.list = await issuer.statusList({ url, set, kind, nowMs: Date.now() }))
  await publish([INDEX - 1, INDEX + 1])
  const status = [{ purpose: 'revocation' as const, url, index: INDEX, kind }]
  const issue = (subject: string) => issuer.issue({ subject, type: 'Audited', status, nowMs: Date.now() })

  /** Gives the holder a credential, and the worker an offer that asks for it. */
  async function gate(name: string) {
    const file = sandbox.write(`${name}.vc`, securedText(await issue(holder.did)))
    await holder.must('credential', 'add', file)
    await offerCommand(worker, name, 'cat', { allow: [`credential:Audited@${issuer.did}`] })
    return file
  }
  return { issuer, url, site, publish, issue, gate }
}

test.for([
  ['jwt', 'secp256k1', 'StatusList2021Entry'],
  ['vc+jwt', 'P-256', undefined],
  ['eddsa-jcs-2022', 'Ed25519', undefined],
] as const)('an outside %s signed with %s admits until its bit is set', async ([format, curve, kind]) => {
  const name = curve.toLowerCase()
  const { publish, gate } = await startIssuer({ format, curve }, kind)
  await gate(name)
  expect(await tryTask(holder, worker, name)).toBe('completed')
  await publish([INDEX])
  await sleep(MAX_AGE_MS)
  expect(await tryTask(holder, worker, name)).toBe('credential_revoked')
})

test('1,000 concurrent requests cause one fetch of the list', async () => {
  const busy = await createSandbox().start('busy', [], {
    ANP_NODE_TRUST_STATUS_MAX_AGE: '30m',
    ANP_NODE_NETWORK_TIMEOUT: '2m',
    ANP_NODE_LIMITS_OPEN_REQUESTS: '4096',
    ANP_NODE_LIMITS_STRANGER_RATE: '10000',
  })
  const { issuer, site, issue } = await startIssuer({})
  const allow = [`credential:Audited@${issuer.did}`]
  await busy.client.offers.add({ name: 'crowd', handler: { type: 'pull' }, allow })
  // A node sends only so many at a time to one peer, so these are signed here.
  const { did, signer } = await party('crowd', 'key')
  const credentials = [await issue(did)]
  async function sign(_: unknown, n: number) {
    const id = `t-${n}`
    const target = { kind: 'agent', did: busy.did }
    const envelope: Envelope = {
      method: 'anpnode.task.submit',
      meta: {
        profile: TASK_PROFILE,
        security_profile: SECURITY_PROFILE,
        sender_did: did,
        target,
        operation_id: id,
      },
      body: { task_id: id, capability: 'crowd', input: '', credentials },
    }
    const created = Math.floor(Date.now() / 1000)
    const auth = await signOrigin(envelope, signer, { created, expires: created + 240, nonce: id })
    return JSON.stringify(frame({ ...envelope, auth }, id))
  }
  const bodies = await Promise.all(Array.from({ length: 1000 }, sign))

  let sent = 0
  // The list is held back until every request has left, so none of them can find it cached.
  site.opened = until(() => sent === bodies.length, 'all requests to leave')
  async function send(body: string | undefined) {
    const outgoing = request(`${busy.url}/anp`, { method: 'POST', agent: false }).end(body, () => sent++)
    const [response] = await once(outgoing, 'response')
    const { result, error } = JSON.parse(await text(response))
    return result?.state ?? error.message
  }
  const first = send(bodies[0])
  await until(() => site.fetches > 0, 'the fetch to begin')
  const states = await Promise.all([first, ...bodies.slice(1).map(send)])
  expect(new Set(states)).toEqual(new Set(['accepted']))
  expect(site.fetches).toBe(1)
})

test('a list that would expand to a gigabyte is refused in bounded memory', async (context) => {
  requireThat(context, existsSync('/proc/self/status'), "Linux, to read a process's peak memory")
  const peakMiB = () =>
    Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${worker.pid}/status`, 'utf8'))?.[1]) / 1024
  const { issuer, url, site, gate } = await startIssuer({ format: 'vc+jwt' })
  const file = await gate('bomb')
  // Gzip members may follow one another, so the gigabyte never has to exist here either.
  const gzipped = Buffer.concat(Array<Buffer>(64).fill(gzipSync(Buffer.alloc(2 ** 24))))
  const list = {
    '@context': [V2],
    id: url,
    type: ['VerifiableCredential', 'BitstringStatusListCredential'],
    issuer: issuer.did,
    validFrom: new Date().toISOString(),
    credentialSubject: {
      type: 'BitstringStatusList',
      statusPurpose: 'revocation',
      encodedList: `u${gzipped.toString('base64url')}`,
    },
  }
  site.list = await issuer.signJwt(list, { typ: 'vc+jwt', kid: issuer.keyId })

  const before = peakMiB()
  const task = await holder.client.delegate(worker.did, 'bomb', '', { deadline: '2s' })
  expect(task.state).toBe('expired')
  expect(refusal(await worker.run(['credential', 'verify', file, '--json']))).toMatchObject({
    code: 'status_unknown',
    message: expect.stringContaining('limits.statusList'),
  })
  expect(peakMiB() - before).toBeLessThan(256)
})
