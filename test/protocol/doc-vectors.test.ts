import { createHmac, hash } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { beforeAll, describe, expect, test } from 'vitest'
import { expandList } from '../../did/credential/index.ts'
import { digestOf } from '../../did/digest.ts'
import { DidDocument } from '../../did/document.ts'
import { ed25519 } from '../../did/ed25519.ts'
import { parseJson } from '../../did/json.ts'
import { Refusal, type RefusalCode } from '../../did/refusal.ts'
import { Ask } from '../../protocol/credential-rule.ts'
import { toRpcError } from '../../protocol/errors.ts'
import { verifyEvidence } from '../../protocol/evidence.ts'
import { NegotiateBody, NegotiateResult } from '../../protocol/negotiation.ts'
import { Receipt, ReceiptStub } from '../../protocol/receipt.ts'
import { Commit, KernelReceipt } from '../../protocol/spaces/commit.ts'
import { Grant } from '../../protocol/spaces/grant.ts'
import { ACTIONS, Operation, Proposal } from '../../protocol/spaces/proposal.ts'
import { readCommit } from '../../protocol/spaces/recheck.ts'
import { Signers } from '../../protocol/spaces/signers.ts'
import * as wire from '../../protocol/spaces/wire.ts'
import { AnswerBody, SubmitBody, TaskIdBody, TaskState, TaskStatus } from '../../protocol/task.ts'
import { Capability, Terms } from '../../protocol/terms.ts'
import { withoutProof } from '../did/fixtures.ts'
import { KEYS, playStory } from './doc-story.ts'
import { playSharing } from './doc-story-spaces.ts'

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8')
const DOC = ['docs/protocol.md', 'docs/protocol/spaces.md'].map(read).join('\n')
const BLOCKS = new Map(
  [...DOC.matchAll(/^\*\*Vector `(.+)`\*\*\n\n```(json|text)\n([^`]*)\n```$/gm)].map(
    ([, name = '', kind, text = '']) => [name, { kind, text }],
  ),
)

function vector(name: string): any {
  const block = BLOCKS.get(name)
  if (block === undefined) throw new Error(`the doc has no vector "${name}"`)
  if (block.kind === 'text') return block.text
  return parseJson(block.text.replace(/"<([\w. ]+)>"/g, (_, inner) => JSON.stringify(vector(inner))))
}

/** The cells of the table whose header begins so, without their backticks. */
function table(header: string, page = DOC): string[][] {
  const [text = ''] = page.slice(page.indexOf(`\n| ${header} |`) + 1).split('\n\n')
  const rows = text.replaceAll('`', '').split('\n').slice(2)
  return rows.map((row) =>
    row
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim()),
  )
}

const PROFILES = new Map(table('Method | Profile').map(([method = '', profile = '']) => [method, profile]))
// A node is given the first and never shows the second, so they are checked through the signature.
const NOT_PLAYED = ['requester document', 'signature base']

describe('a node with the keys and the clock of the doc', () => {
  let played: Record<string, any>

  beforeAll(async () => {
    const script = (method: string) => ({ profile: PROFILES.get(method) ?? '', body: vector(method).body })
    played = { ...(await playStory(script, vector('requester document'))), ...(await playSharing()) }
  })

  const exact = [...BLOCKS.keys()].filter((name) => ![...NOT_PLAYED, 'status list'].includes(name))
  test.each(exact)('reproduces "%s"', (name) => {
    expect(played[name]).toEqual(vector(name))
  })

  test('reproduces "status list", but for its gzip, in which builds of zlib may differ', async () => {
    const expanded = async ({ credentialSubject: subject, ...rest }: any) => ({
      ...rest,
      proof: { ...rest.proof, proofValue: '' },
      ...subject,
      encodedList: await expandList(subject.encodedList, 2 ** 14),
    })
    expect(await expanded(played['status list'])).toEqual(await expanded(vector('status list')))
    new DidDocument('did:web:b.example', vector('worker document')).verify(vector('status list'), 'the list')
  })

  test('makes nothing that the doc leaves out', () => {
    expect([...BLOCKS.keys()].sort()).toEqual([...Object.keys(played), ...NOT_PLAYED].sort())
    expect(BLOCKS.size).toBe(DOC.match(/^```(json|text)$/gm)?.length)
  })
})

describe('the vectors', () => {
  test.each([
    ['anp.negotiate', NegotiateBody, NegotiateResult],
    ['anpnode.task.submit', SubmitBody, TaskStatus],
    ['anpnode.task.answer', AnswerBody, TaskStatus],
    ['anpnode.task.get', TaskIdBody, TaskStatus],
    ['anpnode.task.cancel', TaskIdBody, TaskStatus],
    ['anpnode.task.update', TaskStatus, TaskStatus.pick({ task_id: true, seq: true })],
  ] as const)('of %s meet its schemas', (method, bodySchema, resultSchema) => {
    const { body, result } = vector(method)
    expect(bodySchema.parse(body)).toEqual(body)
    expect(result).toMatchObject(resultSchema.parse(result))
  })

  test('give the digests that the terms and the receipt hold', () => {
    const held = { ...vector('terms'), ...vector('receipt').credentialSubject }
    const given = vector('digests').map(([name, , digest]: string[]) => [name, digest])
    expect(new Map(given)).toEqual(new Map(Object.entries(held).filter(([name]) => name.endsWith('Digest'))))
  })

  test('give the very bytes that the origin proof hashes and signs', () => {
    const { contentDigest, signature } = vector('request').params.auth.origin_proof
    expect(contentDigest).toBe(`sha-256=:${hash('sha256', vector('signed content'), 'base64')}:`)
    const signed = ed25519.keyPair(KEYS.requester.seed).sign(Buffer.from(vector('signature base')))
    expect(signature).toBe(`sig1=:${Buffer.from(signed).toString('base64')}:`)
  })

  test('give a fingerprint and audit links that follow from the formulas', () => {
    const { jwk, did } = vector('fingerprint')
    expect(did).toBe(`did:wba:b.example:agent:e1_${hash('sha256', JSON.stringify(jwk), 'base64url')}`)
    let head = ''
    let marks = ''
    for (const [at, text] of vector('audit entries').split('\n').entries()) {
      head = hash('sha256', `${head}\n${at + 1}\n${text}`, 'base64url')
      marks += head.slice(0, 6)
    }
    expect(vector('audit seal')).toMatchObject({ head, marks })
  })

  test('hold a document that its root signed, in both forms', () => {
    const json = vector('worker document')
    for (const proof of [json.proof, vector('multibase proof')]) {
      expect(new DidDocument(json.id, { ...json, proof }).signedBy).toBe(KEYS.root.fingerprint)
    }
  })

  test('hold evidence that is valid once both keys are pinned, and not before', async () => {
    const pins = [KEYS.root.did, KEYS.requester.did]
    const verdict = await verifyEvidence(vector('evidence'), { pins })
    expect(verdict.valid).toBe(true)
    expect(verdict.checks.map(({ name }) => name)).toEqual(table('Check | Holds when').map(([name]) => name))
    expect((await verifyEvidence(vector('evidence'), { pins: [] })).valid).toBe(false)
  })
})

describe('the vectors of the space profile', () => {
  test('give ids and digests that follow from the formulas', () => {
    const [wish, request] = vector('request id')
    expect([request, vector('grant').request]).toEqual([digestOf(wish), digestOf(wish)])
    expect(vector('grant id')).toBe(digestOf(vector('grant')))
    expect(vector('head')).toBe(digestOf(withoutProof(vector('peer commit'))))
    const { body, result } = vector('anpnode.space.propose')
    const record = { type: 'Record', version: '1', ...body.records[0] }
    expect(body.proposal.operations[0].digest).toBe(digestOf(record))
    expect(result.receipt.proposalDigest).toBe(digestOf(withoutProof(body.proposal)))
  })

  test('hold a page whose signatures a follower accepts', () => {
    const { mark, documents, commits } = vector('anpnode.space.sync').result
    new DidDocument(mark.issuer, vector('worker document')).verify(mark, 'the mark')
    const { commit } = readCommit(commits[0], new Signers(documents), mark.seq)
    expect({ ...commit.proposal, proof: commit.proposerProof }).toEqual(vector('proposal'))
  })

  test('give the fingerprint of a forgotten body', () => {
    const { secret, fingerprint } = vector('forgotten body')
    const hmac = createHmac('sha256', secret).update('["forgotten","We close at noon"]')
    expect(fingerprint).toBe(hmac.digest('base64url'))
  })
})

describe('the tables', () => {
  const namesIn = (header: string) =>
    table(header).flatMap(([names = '']) => names.replaceAll('?', '').split(', '))

  test.each([
    ['State | Meaning', TaskState.options],
    ['Capability member', Object.keys(Capability.shape)],
    ['Terms member', Object.keys(Terms.omit({ proof: true }).shape)],
    ['Ask member', Object.keys(Ask.shape)],
    ['Body', Object.keys(SubmitBody.shape)],
    ['Status member', Object.keys(TaskStatus.shape)],
    ['`credentialSubject` member', Object.keys(Receipt.shape.credentialSubject.shape)],
    ['`taskReceipt` member', Object.keys(ReceiptStub.shape)],
    ['Grant member', Object.keys(Grant.shape)],
    ['Action | Allows', [...ACTIONS]],
    ['Request member', Object.keys(wire.RequestBody.shape)],
    ['Read member', Object.keys({ ...wire.SearchBody.shape, ...wire.ListBody.shape, ...wire.GetBody.shape })],
    ['Filter member', Object.keys(wire.ListBody.shape.filter.unwrap().shape)],
    ['Record member', Object.keys(wire.SharedRecord.shape)],
    ['Propose member', Object.keys(wire.ProposeBody.shape)],
    ['Sync member', Object.keys(wire.SyncBody.shape)],
    ['Page member', Object.keys(wire.SyncAnswer.shape)],
    ['SyncMark member', Object.keys(wire.SyncMark.shape)],
    ['`step`', wire.HandoffBody.options.map(({ shape }) => shape.step.value)],
    ['Fence member', Object.keys(wire.FenceAnswer.shape)],
  ])('list under "%s" what the schema has', (header, names) => {
    expect(namesIn(header).sort()).toEqual(names.toSorted())
  })

  test('list every method of the space profile', () => {
    const folder = 'node/spaces/methods'
    const sources = readdirSync(new URL(`../../${folder}`, import.meta.url)).map((name) =>
      read(`${folder}/${name}`),
    )
    const verbs = [...sources.join('').matchAll(/(?:name: 'anpnode\.space\.|defineRead\(\s*')(\w+)'/g)]
    expect(namesIn('Space method').sort()).toEqual(verbs.map(([, verb]) => `anpnode.space.${verb}`).sort())
  })

  test("of the kernel's page name every member of its statements and operations", () => {
    const page = read('docs/protocol/kernel.md')
    const rows = [...table('`type`', page), ...table('`op`', page)]
    const shapes = [
      ...[Proposal, Commit, KernelReceipt].map(({ shape }) => [shape.type.value, shape] as const),
      ...Operation.options.map(({ shape }) => [shape.op.value, shape] as const),
    ]
    for (const [name, shape] of shapes) {
      const [, members] = rows.find(([names = '']) => names.split(', ').includes(name)) ?? []
      const said = ['type', 'version', 'op', 'effect', ...(members?.match(/\w+/g) ?? [])]
      expect(members, name).toBeDefined()
      expect(said, name).toEqual(expect.arrayContaining(Object.keys(shape)))
    }
  })

  test('give each error the number, name and retryability that the code does', () => {
    const rows = table('Number')
    const sources = [
      'protocol/errors.ts',
      'protocol/envelope.ts',
      'node/core/gate/gate.ts',
      'node/tasks/methods/negotiate.ts',
    ]
    const inCode = [
      ...sources
        .map(read)
        .join('')
        .matchAll(/(-?\d{4,5}),\s+'(?:\w+\.)?(\w+)'/g),
    ]
    expect(new Set(rows.map(([number, name]) => `${number} ${name?.split('.')[1]}`))).toEqual(
      new Set(inCode.map(([, number, name]) => `${number} ${name}`)),
    )
    for (const [, , code, retryable] of rows) {
      const { code: number, data }: any = toRpcError(new Refusal(code as RefusalCode, ''))
      expect(data.retryable, code).toBe(retryable === 'yes')
      expect(rows.map((row) => row.slice(0, 3))).toContainEqual([String(number), data.anp_code, code])
    }
  })
})
