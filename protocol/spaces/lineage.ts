import { z } from 'zod'
import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Signer } from '../../did/signer.ts'
import { timestamp } from '../../did/time.ts'
import { type Anchor, type AnchorOptions, checkAnchors, findAnchor } from '../anchor.ts'
import type { Verdict } from '../evidence.ts'
import { AnyJson, AnyObject, Did, Digest, readShape, Time } from '../shape.ts'
import type { Change } from './change.ts'
import { broken } from './recheck.ts'
import { type Content, RecordKey, recordDigest } from './record.ts'
import { Replay } from './replay.ts'
import { Signers } from './signers.ts'
import type { SpaceState } from './state.ts'

/** Says where a lineage ends, less its proof. Without it, every beginning of a lineage would pass for the whole. */
const LineageHead = z.strictObject({
  type: z.literal('LineageHead'),
  version: z.literal('1'),
  issuer: Did,
  name: z.string(),
  space: Digest,
  seq: z.int().min(0),
  head: Digest,
  at: Time,
})

export function signHead(
  name: string,
  { id, seq, head }: SpaceState,
  { did, signer }: { did: string; signer: Signer },
  nowMs: number,
): Promise<JsonObject> {
  const statement = { type: 'LineageHead', version: '1', issuer: did, name, space: id, seq, head }
  return addProof({ ...statement, at: timestamp(nowMs) }, signer, nowMs)
}

/** The content stays as it was read, since its digest is all that is checked. */
export const LineageRecord = z.strictObject({
  key: RecordKey,
  revision: z.int().min(1),
  salt: z.string(),
  content: AnyObject,
})
export type LineageRecord = z.output<typeof LineageRecord>

const Opening = z.strictObject({
  type: z.literal('Lineage'),
  version: z.literal('1'),
  name: z.string(),
  documents: z.array(AnyObject),
})

/** A lineage file as it is read: the opening, each commit, each record, and the head. */
export type Part = [kind: 'opening' | 'commit' | 'record' | 'head', json: Json]

const Lists = z.object({ commits: z.array(AnyJson), records: z.array(AnyJson).optional(), head: AnyObject })

export const isLineage = (json: Json): json is JsonObject => isObject(json) && json.type === 'Lineage'

export function* partsOf(file: JsonObject): Generator<Part> {
  const { commits, records = [], head } = readShape(Lists, file, 'the lineage')
  const { commits: _commits, records: _records, head: _head, ...opening } = file
  yield ['opening', opening]
  for (const commit of commits) yield ['commit', commit]
  for (const record of records) yield ['record', record]
  yield ['head', head]
}

export interface LineageSummary {
  name: string
  space: string
  head: string
  /** When the head was signed. */
  at: string
  commits: number
  records: number
  /** Puts whose content the file does not hold: forgotten, past retention, or left out. */
  withheld: number
}

export interface LineageVerdict extends Pick<Verdict, 'valid' | 'checks' | 'error'>, Partial<LineageSummary> {
  signers: ({ role: 'writer'; did: string } & Anchor)[]
  /** Of the keys that were asked about. Like the summary, it is given only where the lineage is valid. */
  revisions?: (Change & { hasContent: boolean })[]
}

export interface LineageOptions extends AnchorOptions {
  keys?: string[] | undefined
}

const STAGES = ['format', 'documents', 'commits', 'records', 'head', 'anchors'] as const
const HINT = 'The file was changed after it was written, or its writer is at fault. Export it again.'

/** Checks a lineage with nothing but the file, unless `options.resolve` is given. */
export async function verifyLineage(
  parts: Iterable<Part> | AsyncIterable<Part>,
  options: LineageOptions,
): Promise<LineageVerdict> {
  const signers: LineageVerdict['signers'] = []
  const check = new LineageCheck(options.keys ?? [])
  try {
    for await (const part of parts) check.take(part)
    const summary = check.finish()
    for (const { document, keyIds } of check.signers.witnesses()) {
      signers.push({ role: 'writer', did: document.did, ...(await findAnchor(document, keyIds, options)) })
    }
    checkAnchors(signers, options, "none of the space's writers is among the signers given")
    const checks = STAGES.map((name) => ({ name, ok: true }))
    return { valid: true, checks, signers, ...summary, ...(options.keys && { revisions: check.revisions() }) }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    const { code, message, hint = HINT } = error
    const passed = STAGES.slice(0, STAGES.indexOf(check.stage)).map((name) => ({ name, ok: true }))
    const checks = [...passed, { name: check.stage, ok: false, reason: message }]
    return { valid: false, checks, signers, error: { code, message, hint } }
  }
}

const nameOf = ({ key, revision }: { key: string; revision: number }): string => `${revision} ${key}`

class LineageCheck {
  stage: (typeof STAGES)[number] = 'format'
  signers = new Signers([])
  #replay = new Replay(this.signers)
  #name = ''
  #records = 0
  #summary: LineageSummary | undefined
  /** The digests of the puts whose record has not come. */
  readonly #awaited = new Map<string, string>()
  readonly #keys: Set<string>
  readonly #asked: Change[] = []

  constructor(keys: string[]) {
    this.#keys = new Set(keys)
  }

  take([kind, json]: Part): void {
    if (kind === 'opening') this.#open(json)
    else if (kind === 'commit') this.#takeCommit(json)
    else if (kind === 'record') this.#takeRecord(json)
    else this.#close(json)
  }

  finish(): LineageSummary {
    this.stage = 'head'
    if (this.#summary === undefined) throw broken('the file ends before its head statement')
    this.stage = 'anchors'
    return this.#summary
  }

  revisions(): LineageVerdict['revisions'] {
    return this.#asked.map((one) => ({
      ...one,
      hasContent: one.op === 'put' && !this.#awaited.has(nameOf(one)),
    }))
  }

  #open(json: Json): void {
    const { name, documents } = readShape(Opening, json, 'the lineage')
    this.stage = 'documents'
    this.#name = name
    this.signers = new Signers(documents)
    this.#replay = new Replay(this.signers)
    this.stage = 'commits'
  }

  #takeCommit(json: Json): void {
    for (const change of this.#replay.add(json)) {
      if (change.digest !== undefined) this.#awaited.set(nameOf(change), change.digest)
      if (this.#keys.has(change.key)) this.#asked.push(change)
    }
  }

  #takeRecord(json: Json): void {
    this.stage = 'records'
    const record = readShape(LineageRecord, json, `record ${++this.#records}`)
    const { key, revision, salt, content } = record
    const what = `revision ${revision} of ${key}`
    if (this.#replay.records.get(key)?.state === 'forgotten')
      throw new Refusal('forgotten', `the file holds ${what}, which its lineage forgets`)
    const digest = this.#awaited.get(nameOf(record))
    if (digest === undefined) throw broken(`${what} is in no commit, or is in the file twice`)
    if (digest !== recordDigest(key, salt, content as Content))
      throw broken(`${what} is not what was committed`)
    this.#awaited.delete(nameOf(record))
  }

  #close(json: Json): void {
    this.stage = 'head'
    const what = 'the head statement'
    const signed = readShape(AnyObject, json, what)
    const { proof: _, ...unsigned } = signed
    const { issuer, name, space, seq, head, at } = readShape(LineageHead, unsigned, what)
    this.signers.verify(signed, issuer, what)
    const { state, signedUnder } = this.#replay
    const commits = (state?.seq ?? -1) + 1
    if (seq + 1 !== commits) throw broken(`the file has ${commits} commits, and ${what} counts ${seq + 1}`)
    if (space !== state?.id || head !== state.head || name !== this.#name)
      throw broken(`${what} is of another lineage`)
    // After a decline, the last to commit is not the one that goes on writing.
    if (
      ![state.writer, signedUnder?.did].some(
        (did) => typeof did === 'string' && this.signers.leadsTo(did, issuer),
      )
    )
      throw broken(`${what} is by ${issuer}, which is not the space's writer`)
    this.#summary = { name, space, head, at, commits, records: this.#records, withheld: this.#awaited.size }
  }
}
