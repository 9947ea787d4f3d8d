import { createHash } from 'node:crypto'
import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { describe, expect, test } from 'vitest'
import { digestOf } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import type { AnpNode } from '../../node/create-node.ts'
import type { FunctionHandler } from '../../node/tasks/index.ts'
import { toWireDigest } from '../../protocol/attachment.ts'
import { verifyEvidence } from '../../protocol/evidence.ts'
import { signReceipt } from '../../protocol/receipt.ts'
import {
  createTestNetwork,
  cutAfter,
  dropAnswer,
  refuseConnection,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import {
  both,
  DAY,
  HOUR,
  keyCaller,
  MINUTE,
  NEGOTIATE,
  pair,
  post,
  rewrite,
  SUBMIT,
  signerOf,
} from './support.ts'

const SIZE = 3 * 2 ** 20
const DATA = createHash('shake256', { outputLength: SIZE }).update('data').digest()
const BACK = Buffer.from(DATA).reverse()
const FILES = [{ name: 'data.bin', bytes: DATA }]
const SMALL = [{ name: 'a.txt', bytes: Buffer.from('abc') }]
const TIGHT = { limits: { envelope: '64KiB', value: '256KiB' } }
const LARGE = 'é'.repeat(50_000)

const digest = (bytes: Uint8Array | string) =>
  `sha-256:${createHash('sha256').update(bytes).digest('base64url')}`

/** Gives each file back reversed, and its input as its output. */
const reverse: FunctionHandler = async (input, task) => {
  for (const file of task.files) await task.attach(`reversed-${file.name}`, (await file.bytes()).reverse())
  return input
}

const folderOf = (node: TestNode) => join(node.home, 'blobs/attachments')
const onDisk = (node: TestNode) => (existsSync(folderOf(node)) ? readdirSync(folderOf(node)) : [])
const moved = (net: TestNetwork, method: string) =>
  net.trips({ method }).reduce((sum, { bytes = 0 }) => sum + bytes, 0)

async function outputDigests(net: TestNetwork, node: TestNode, id: string) {
  const digests: string[] = []
  for (const file of (await node.task(id)).outputFiles ?? [])
    digests.push(digest(await net.clock.run(buffer((node.process as AnpNode).files.read(id, file)))))
  return digests
}

describe('files', () => {
  test.each([
    ['with an address', {}],
    ['that cannot be dialled', { didMethod: 'key' as const }],
  ])('go both ways for a requester %s, and both signatures cover them', async (_what, requester_) => {
    await using net = createTestNetwork({ seed: 1 })
    const { requester, worker, delegate, states } = await pair(net, {
      handler: reverse,
      requester: requester_,
    })

    const id = await delegate('hi', { files: [...FILES, { name: '../empty', bytes: Buffer.alloc(0) }] })
    await net.settle()

    expect(await states(id)).toEqual(both('completed'))
    expect(await outputDigests(net, requester, id)).toEqual([digest(BACK), digest('')])
    const evidence = await requester.api.tasks.export({ id })
    expect(evidence).toEqual(await worker.api.tasks.export({ id }))
    const verdict = await verifyEvidence(JSON.parse(JSON.stringify(evidence)), { pins: [] })
    expect(verdict.task?.attachmentDigests).toEqual([DATA, '', BACK, ''].map(digest))
    expect(verdict.files?.map(({ direction, name }) => `${direction}/${name}`)).toEqual([
      'in/data.bin',
      'in/empty',
      'out/reversed-data.bin',
      'out/reversed-empty',
    ])
    expect([onDisk(requester).length, onDisk(worker).length]).toEqual([2, 0])
  })

  test.each([
    ['UPLOAD', 'requester'],
    ['UPLOAD', 'worker'],
    ['DOWNLOAD', 'requester'],
    ['DOWNLOAD', 'worker'],
  ] as const)(
    'resume when their %s is cut by a crash of the %s, and the task runs once',
    async (method, who) => {
      await using net = createTestNetwork({ seed: 2 })
      const two = await pair(net, { handler: reverse })
      const victim = two[who]
      // An upload's first piece is smaller than this, so its second is cut.
      const lift = net.tap({ method }, (chunks, trip) =>
        trip.headers?.['content-range']?.startsWith('bytes 0-')
          ? chunks
          : cutAfter(SIZE / 2, () => victim.crash())(chunks, trip),
      )

      const id = await two.delegate('hi', { files: FILES })
      await net.clock.until(() => victim.process === undefined)
      lift()
      await net.clock.advance(MINUTE)
      expect(two.handler).toHaveBeenCalledTimes(method === 'UPLOAD' ? 0 : 1)
      await victim.start()
      await net.settle()

      expect(await two.states(id)).toEqual(both('completed'))
      expect(await outputDigests(net, two.requester, id)).toEqual([digest(BACK)])
      expect(two.handler).toHaveBeenCalledOnce()
      expect(moved(net, method)).toBeLessThan(SIZE * 1.4)
    },
  )

  test('go once when the answer to their submit is lost and the requester restarts', async () => {
    await using net = createTestNetwork({ seed: 3 })
    const { requester, handler, delegate, states } = await pair(net, { handler: reverse })
    net.intercept({ method: SUBMIT }, dropAnswer, 1)

    const id = await delegate('hi', { files: SMALL })
    await net.clock.advance(50)
    await requester.restart()
    await net.settle()

    expect(await states(id)).toEqual(both('completed'))
    expect(net.trips({ method: SUBMIT })).toHaveLength(2)
    expect(handler).toHaveBeenCalledOnce()
  })

  test('wait with a task that was delegated while its worker was down', async () => {
    await using net = createTestNetwork({ seed: 4 })
    const { requester, worker, delegate } = await pair(net, {
      handler: reverse,
      requester: TIGHT,
      worker: TIGHT,
    })
    worker.crash()

    const id = await delegate(LARGE, { files: SMALL })
    await requester.restart()
    await worker.start()
    await net.settle()

    expect(await requester.task(id)).toMatchObject({ state: 'completed', input: LARGE, output: LARGE })
    expect(await outputDigests(net, requester, id)).toEqual([digest('cba')])
  })

  test('hold the handler back until the last has come', async () => {
    await using net = createTestNetwork({ seed: 5 })
    const { requester, handler, delegate, states } = await pair(net, { handler: reverse })
    const lift = net.intercept({ method: 'UPLOAD' }, (pass, trip, clock) =>
      trip.headers?.['content-length'] === '3' ? pass() : refuseConnection(pass, trip, clock),
    )

    const id = await delegate('hi', { files: [...SMALL, ...FILES] })
    await net.clock.advance(5000)

    expect(await requester.task(id)).toMatchObject({
      state: 'accepted',
      transfer: { of: 'inputs', size: SIZE + 3 },
      waiting: { code: 'unreachable' },
    })
    expect(handler).not.toHaveBeenCalled()
    lift()
    await net.settle()
    expect(await states(id)).toEqual(both('completed'))
  })

  test.each([
    ['UPLOAD', both('failed: digest_mismatch'), 0],
    ['DOWNLOAD', ['failed: digest_mismatch', 'completed'], 1],
  ])('that their %s changes are shown to nobody', async (method, expected, runs) => {
    await using net = createTestNetwork({ seed: 6 })
    const { requester, worker, handler, delegate, states } = await pair(net, { handler: reverse })
    net.tap({ method }, async function* (chunks) {
      for await (const chunk of chunks) yield chunk.map((byte) => byte ^ 1)
    })

    const id = await delegate('hi', { files: SMALL })
    await net.settle()

    expect(await states(id)).toEqual(expected)
    expect(handler).toHaveBeenCalledTimes(runs)
    expect(await requester.task(id)).toMatchObject({ output: undefined, outputFiles: undefined })
    expect([...onDisk(requester), ...onDisk(worker)]).toEqual([])
  })

  test.each([
    ['UPLOAD', 'a cancel', both('canceled: canceled')],
    ['UPLOAD', 'the deadline', both('expired: expired')],
    ['DOWNLOAD', 'a cancel', ['canceled: canceled', 'completed']],
  ])('that are stuck in their %s end with %s, and leave nothing behind', async (method, cause, expected) => {
    await using net = createTestNetwork({ seed: 7 })
    const { requester, worker, delegate, states } = await pair(net, { handler: reverse })
    net.intercept({ method }, refuseConnection)

    const id = await delegate('hi', { files: SMALL, deadline: '1m' })
    await net.clock.advance(5000)
    if (cause === 'a cancel') await requester.api.tasks.cancel({ id })
    await net.settle()
    const tries = net.trips({ method }).length
    await net.clock.advance(5 * MINUTE)

    expect(await states(id)).toEqual(expected)
    expect(net.trips({ method })).toHaveLength(tries)
    expect([...onDisk(requester), ...onDisk(worker)]).toEqual([])
  })

  test('that the worker will no longer take end the task, which says why', async () => {
    await using net = createTestNetwork({ seed: 8 })
    const { requester, worker, handler, delegate } = await pair(net)
    const lift = net.intercept({ method: 'attachment.create_slot' }, refuseConnection)

    const id = await delegate('hi', { files: SMALL })
    await worker.api.blocks.add({ who: requester.did })
    lift()
    await net.settle()

    expect((await requester.task(id)).error?.message).toMatch(/files could not be sent.*not admitted/)
    expect(handler).not.toHaveBeenCalled()
  })

  test('are fetched days later, and the task is not completed before', async () => {
    await using net = createTestNetwork({ seed: 9 })
    const { requester, worker, delegate, states } = await pair(net, { handler: reverse })
    const lift = net.intercept({ method: 'DOWNLOAD' }, refuseConnection)

    const id = await delegate('hi', { files: SMALL, deadline: '1m' })
    await net.clock.advance(2 * MINUTE)
    expect(await states(id)).toEqual(['working', 'completed'])
    expect(await requester.task(id)).toMatchObject({
      output: undefined,
      overdue: undefined,
      transfer: { of: 'outputs' },
    })
    await expect(requester.api.tasks.export({ id })).rejects.toMatchObject({ code: 'conflict' })
    for (const node of [requester, worker]) node.skewMs += 3 * DAY
    await net.clock.advance(HOUR + 5 * MINUTE)
    lift()
    await net.settle()

    expect(await outputDigests(net, requester, id)).toEqual([digest('cba')])
  })

  test('and large values go when their task is pruned, fetched or not', async () => {
    await using net = createTestNetwork({ seed: 10 })
    const settings = { limits: { ...TIGHT.limits, retention: '1h' } }
    const { requester, worker, delegate } = await pair(net, {
      handler: reverse,
      requester: settings,
      worker: settings,
    })
    net.intercept({ method: 'anpnode.task.release' }, refuseConnection)

    await delegate(LARGE, { files: SMALL })
    await net.clock.advance(MINUTE)
    expect([onDisk(requester).length, onDisk(worker).length]).toEqual([3, 3])
    await net.clock.advance(HOUR + 5 * MINUTE)

    for (const node of [requester, worker]) {
      expect(onDisk(node)).toEqual([])
      expect([...node.keys('attachment/'), ...node.keys('attachment-usage/')]).toEqual([])
    }
  })

  test('count towards an idempotency key by name and content', async () => {
    await using net = createTestNetwork({ seed: 11 })
    const { requester, worker, delegate } = await pair(net)
    const files = await net.clock.run((requester.process as AnpNode).files.upload(SMALL))
    const create = () =>
      requester.api.tasks.create({ peer: worker.did, capability: 'echo', input: 'hi', files, key: 'k' })

    const { id } = await create()
    await net.settle()

    expect((await create()).id).toBe(id)
    expect(await delegate('hi', { files: SMALL, key: 'k' })).toBe(id)
    await net.clock.advance(100)
    expect(onDisk(requester)).toEqual([])
    for (const other of [
      [],
      [{ name: 'a.txt', bytes: Buffer.from('abd') }],
      [{ name: 'b.txt', bytes: Buffer.from('abc') }],
    ])
      await expect(delegate('hi', { files: other, key: 'k' })).rejects.toMatchObject({
        code: 'idempotency_conflict',
      })
  })

  test("over the worker's limit are refused before a task exists, and not kept", async () => {
    await using net = createTestNetwork({ seed: 12 })
    const { requester, delegate } = await pair(net, { worker: { attachments: { size: '1MiB' } } })

    await expect(delegate('hi', { files: FILES })).rejects.toMatchObject({
      code: 'too_large',
      message: expect.stringContaining('"data.bin" is larger than the 1MiB'),
    })
    expect(requester.keys('attachment/')).toEqual([])
  })

  test("over the requester's limit fail its task, and the worker lets them go", async () => {
    await using net = createTestNetwork({ seed: 13 })
    const { worker, delegate, states } = await pair(net, {
      handler: (_input, task) => void task.attach('big', DATA),
      requester: { attachments: { size: '1MiB' } },
    })

    const id = await delegate()
    await net.settle()
    await net.clock.advance(100)

    expect(await states(id)).toEqual(['failed: too_large', 'completed'])
    expect(onDisk(worker)).toEqual([])
  })

  test.each<[string, FunctionHandler, string]>([
    [
      'throws',
      (_input, task) => task.attach('a', 'text').then(() => Promise.reject(new Error('no'))),
      'handler_failed',
    ],
    ['attaches too much, and does not wait', (_input, task) => void task.attach('big', DATA), 'too_large'],
  ])('of a function that %s are not kept', async (_what, handler, code) => {
    await using net = createTestNetwork({ seed: 14 })
    const { worker, delegate, states } = await pair(net, {
      handler,
      worker: { attachments: { size: '1MiB' } },
    })

    const id = await delegate()
    await net.settle()
    await net.clock.advance(100)

    expect(await states(id)).toEqual(both(`failed: ${code}`))
    expect(onDisk(worker)).toEqual([])
  })
})

describe('an input or output that is larger than an envelope', () => {
  const tight = { requester: TIGHT, worker: TIGHT }

  test('travels unseen, and is in the evidence', async () => {
    await using net = createTestNetwork({ seed: 20 })
    const schema = { type: 'object', required: ['text'] }
    const { requester, worker, handler, delegate } = await pair(net, {
      ...tight,
      offer: { inputSchema: schema, outputSchema: schema },
    })
    const input = { text: LARGE, a: [1.5, null] }

    const id = await delegate(input)
    await net.settle()

    expect(handler).toHaveBeenCalledWith(input, expect.objectContaining({ files: [] }))
    for (const node of [requester, worker]) {
      expect(await node.task(id)).toMatchObject({
        state: 'completed',
        input,
        output: input,
        files: undefined,
        outputFiles: undefined,
      })
      const evidence = JSON.parse(JSON.stringify(await node.api.tasks.export({ id })))
      expect(evidence).toMatchObject({ input, output: input })
      const valid = async (changes: object) =>
        (await verifyEvidence({ ...evidence, ...changes }, { pins: [] })).valid
      expect([await valid({}), await valid({ input: 'x' }), await valid({ output: 'x' })]).toEqual([
        true,
        false,
        false,
      ])
    }
  })

  test('is refused beyond limits.value, on either node', async () => {
    await using net = createTestNetwork({ seed: 21 })
    const { requester, delegate, states } = await pair(net, { ...tight, handler: () => LARGE.repeat(3) })
    const tooLarge = (text: string) => ({ code: 'too_large', message: expect.stringContaining(text) })

    await expect(delegate(LARGE.repeat(3))).rejects.toMatchObject(tooLarge('limits.value'))
    const id = await delegate()
    await net.settle()
    expect(await states(id)).toEqual(both('failed: too_large'))

    await requester.restart({ limits: { envelope: '64KiB', value: '1MiB' } })
    await expect(delegate(LARGE.repeat(3))).rejects.toMatchObject(tooLarge('that the worker takes'))
  })

  test("is not fetched beyond the requester's limits.value", async () => {
    await using net = createTestNetwork({ seed: 22 })
    const { delegate, states } = await pair(net, {
      requester: TIGHT,
      worker: { limits: { envelope: '64KiB' } },
      handler: () => LARGE.repeat(3),
    })

    const id = await delegate()
    await net.settle()

    expect(await states(id)).toEqual(['failed: too_large', 'completed'])
    expect(net.trips({ method: 'DOWNLOAD' })).toEqual([])
  })
})

describe('another implementation', () => {
  const manifestOf = (bytes: string, size = bytes.length) => ({
    attachment_id: 'a1',
    filename: '../../x',
    mime_type: 'application/json',
    size: String(size),
    digest: toWireDigest(digest(bytes)),
    access_info: { object_uri: 'https://elsewhere.test/a1' },
    encryption_info: { mode: 'none' },
  })
  const SERVICE = (to: TestNode) => ({
    profile: 'anp.attachment.v1',
    target: { kind: 'service', did: to.did },
  })

  async function caller(net: TestNetwork, worker: TestNode) {
    const { sign } = keyCaller(net)
    const call = async (method: string, body: JsonObject, meta?: object) =>
      post(net, worker, await sign(worker, method, body, meta))
    const slot = () =>
      call(
        'attachment.create_slot',
        {
          attachment_id: 'a1',
          x_message_id: 't1',
          object_encryption_mode: 'none',
          intended_message_security_profile: 'transport-protected',
        },
        SERVICE(worker),
      )
    return {
      slot,
      submit: (body: JsonObject) => call(SUBMIT, { task_id: 't1', capability: 'echo', input: null, ...body }),
      upload: async (body: string) => {
        const { upload_uri: uri, upload_headers: headers } = (await slot()).result
        await net.clock.run(
          (worker.process as AnpNode).fetch(new Request(uri, { method: 'PUT', headers, body })),
        )
        await net.settle()
      },
    }
  }

  test('that the offer does not admit can store no byte', async () => {
    await using net = createTestNetwork({ seed: 30 })
    const { worker } = await pair(net)
    const { submit, slot } = await caller(net, worker)

    expect((await submit({ attachments: [manifestOf('1')] })).code).toBe('forbidden')

    expect((await slot()).error).toBeDefined()
    expect(worker.keys('attachment/')).toEqual([])
  })

  test.each([
    ['meets the schema', '{"a":1}', undefined],
    ['breaks the schema', '[1]', 'schema'],
    ['is not canonical', '{"a": 1}', 'canonical'],
    ['is not JSON', '{', 'not valid JSON'],
  ])('has an attached input that %s checked before any handler sees it', async (_what, text, fault) => {
    await using net = createTestNetwork({ seed: 31 })
    const { worker, handler } = await pair(net, {
      offer: { allow: ['anyone'], inputSchema: { type: 'object' } },
    })
    const { submit, upload } = await caller(net, worker)

    await submit({ attachments: [manifestOf(text)], input_attachment: 'a1' })
    await upload(text)

    const { input, error } = await worker.task('t1')
    expect(error).toEqual(fault && { code: 'invalid_input', message: expect.stringContaining(fault) })
    expect(input).toEqual(fault ? undefined : { a: 1 })
    expect(handler).toHaveBeenCalledTimes(fault ? 0 : 1)
  })

  test.each([
    [{ attachments: [manifestOf('1', 2 ** 26)], input_attachment: 'a1' }, 'too_large'],
    [{ attachments: [manifestOf('1')], input_attachment: 'a2' }, 'invalid_input'],
    [{ attachments: [manifestOf('1')], input_attachment: 'a1', input: 'another' }, 'invalid_input'],
    [{ attachments: [{ unknown: 'kind' }] }, 'invalid_input'],
  ])('is refused a submit whose attachments cannot be taken (%#)', async (body, code) => {
    await using net = createTestNetwork({ seed: 32 })
    const { worker } = await pair(net, { offer: { allow: ['anyone'] } })

    expect((await (await caller(net, worker)).submit(body)).code).toBe(code)
  })

  test('that does not say that it takes attachments is given none', async () => {
    await using net = createTestNetwork({ seed: 33 })
    const handler: FunctionHandler = (input, task) =>
      task.attach('a', 'text').then(() => input ?? LARGE.repeat(11))
    const { worker } = await pair(net, { handler, offer: { allow: ['anyone'] } })
    const { submit } = await caller(net, worker)

    const small = (await submit({ input: 'hi', wait_ms: '1000' })).result
    const large = (await submit({ task_id: 't2', wait_ms: '1000' })).result

    expect(small).toMatchObject({ output: 'hi', receipt: { credentialSubject: { attachmentDigests: [] } } })
    expect(JSON.stringify(small.timeline)).toContain('files are not sent')
    expect(large.error.code).toBe('too_large')
  })

  test('that does not say that it takes attachments is sent no task that has any', async () => {
    await using net = createTestNetwork({ seed: 34 })
    const { delegate } = await pair(net, { requester: TIGHT })
    net.intercept(
      { method: NEGOTIATE },
      rewrite((json) => delete json.result.x_attachments),
    )

    await expect(delegate('hi', { files: SMALL })).rejects.toMatchObject({ code: 'unsupported' })
    await expect(delegate(LARGE)).rejects.toMatchObject({ code: 'too_large' })

    expect(net.trips({ method: SUBMIT })).toEqual([])
    await delegate('hi')
  })

  test.each<[string, (subject: any) => unknown]>([
    ['leaves out an input', (subject) => subject.attachmentDigests.shift()],
    ['names another output', (subject) => (subject.attachmentDigests[1] = digest('other'))],
    [
      'passes a file off as the output',
      (subject) => (subject.outputAttachment = subject.outputAttachments[0].attachment_id),
    ],
  ])('is not believed where its receipt %s', async (_what, change) => {
    await using net = createTestNetwork({ seed: 35 })
    const { requester, worker, delegate } = await pair(net, {
      handler: reverse,
      requester: { didMethod: 'key' },
    })
    const signer = await signerOf(worker)
    net.intercept(
      { method: 'anpnode.task.get' },
      rewrite(async ({ result }) => {
        if (result.receipt === undefined) return
        change(result.receipt.credentialSubject)
        result.receipt = await signReceipt(
          worker.did,
          result.receipt.credentialSubject,
          signer,
          net.clock.now(),
        )
      }),
    )

    const id = await delegate('hi', { files: SMALL })
    await net.settle()

    expect((await requester.task(id)).error).toMatchObject({
      code: 'bad_signature',
      message: expect.stringMatching(/ttachment/),
    })
  })

  test('is not believed where its attached output breaks the schema', async () => {
    await using net = createTestNetwork({ seed: 36 })
    const { requester, worker, delegate } = await pair(net, {
      handler: (_input, task) => task.attach('a', '[1]').then(() => ({})),
      offer: { outputSchema: { type: 'object' } },
      requester: { didMethod: 'key' },
    })
    const signer = await signerOf(worker)
    net.intercept(
      { method: SUBMIT },
      rewrite(async ({ result }) => {
        const subject = result.receipt.credentialSubject
        Object.assign(subject, {
          outputDigest: digestOf([1]),
          outputAttachment: subject.outputAttachments[0].attachment_id,
        })
        result.output = undefined
        result.receipt = await signReceipt(worker.did, subject, signer, net.clock.now())
      }),
    )

    const id = await delegate()
    await net.settle()

    expect(await requester.task(id)).toMatchObject({
      state: 'failed',
      error: { code: 'invalid_output' },
      output: undefined,
    })
  })
})
