import { z } from 'zod'
import { DidDocument } from '../did/document.ts'
import { isObject, type Json, type JsonObject } from '../did/json.ts'
import { keyIdOf } from '../did/proof.ts'
import { Refusal } from '../did/refusal.ts'
import { isSucceededBy, readLastDocument, successorOf } from '../did/succession.ts'
import { type Anchor, type AnchorOptions, checkAnchors, findAnchor } from './anchor.ts'
import type { Verdict } from './evidence.ts'
import {
  beginReading,
  countOf,
  type Head,
  idOf,
  PAGE_LINES,
  pageCountOf,
  readHead,
  readPage,
  SUBJECTS,
  type Total,
} from './ledger.ts'
import { AnyObject, readShape } from './shape.ts'

const Filed = z.object({ head: AnyObject, document: AnyObject, lines: z.array(AnyObject) })

const LedgerFile = z.object({
  type: z.literal('LedgerFile'),
  version: z.literal('1'),
  /** The last documents of the parties' earlier DIDs. */
  successions: z.array(AnyObject).max(64),
  paper: Filed,
  answer: Filed.optional(),
})

export const isLedgerFile = (json: Json): boolean => isObject(json) && json.type === 'LedgerFile'

export interface LedgerVerdict extends Pick<Verdict, 'valid' | 'checks' | 'error'> {
  signers: ({ role: 'issuer' | 'audience'; did: string } & Anchor)[]
  /** What the file says. It is given only where that is valid. */
  paper?: {
    id: string
    type: Head['type']
    issuer: string
    audience: string
    issuedAt: string
    totals: Total[]
    reference?: string | undefined
    outcome: 'unanswered' | 'agreed' | 'differs' | 'confirmed' | 'rejected'
  }
}

type Signature = [role: 'issuer' | 'audience', document: DidDocument, signed: JsonObject]

function checkPaper(filed: z.output<typeof Filed>): { head: Head; signer: DidDocument } {
  const head = readHead(filed.head)
  const signer = new DidDocument(head.issuer, filed.document)
  signer.verify(filed.head, 'the paper')
  if (filed.lines.length !== countOf(head))
    throw new Refusal('bad_signature', `the file has ${filed.lines.length} lines, and not ${countOf(head)}`)
  for (const reading = beginReading(); reading.next < pageCountOf(head); )
    readPage(head, reading, filed.lines.slice(reading.next * PAGE_LINES, (reading.next + 1) * PAGE_LINES))
  return { head, signer }
}

/** The last documents that lead from the DID that one paper names to the signer of the other. */
function trace(named: string, signer: DidDocument, successions: JsonObject[]): DidDocument[] {
  const steps: DidDocument[] = []
  for (let did: string | undefined = named; did !== signer.did; ) {
    const json = successions.find(({ id }) => id === did)
    if (did === undefined || json === undefined || steps.length === successions.length)
      throw new Refusal('wrong_recipient', `${signer.did} is not ${named}, whom the other paper names`)
    steps.push(readLastDocument(did, json))
    did = successorOf(steps.at(-1) as DidDocument)
  }
  const broken = steps.find((last, at) => !isSucceededBy(last, steps[at + 1] ?? signer))
  if (broken === undefined) return steps
  throw new Refusal('bad_signature', `${broken.did} does not hand over to ${signer.did}`)
}

async function anchorSigners(
  signatures: Signature[],
  options: AnchorOptions,
  verdict: LedgerVerdict,
): Promise<void> {
  const { signers } = verdict
  for (const [role, document, signed] of signatures) {
    const anchor = await findAnchor(document, [[keyIdOf(signed), 'assertionMethod']], options)
    signers.push({ role, did: document.did, ...anchor })
  }
  checkAnchors(signers, options, 'none of the signers given has signed this file')
}

function outcomeOf(answer: Head | undefined): NonNullable<LedgerVerdict['paper']>['outcome'] {
  if (answer?.type === 'LedgerVerdict') return answer.count === '0' ? 'agreed' : 'differs'
  return answer?.type === 'LedgerConfirmation' ? answer.outcome : 'unanswered'
}

/** Checks an exported paper and its answer with nothing but the file, unless `options.resolve` is given. */
export async function verifyLedgerFile(json: Json, options: AnchorOptions): Promise<LedgerVerdict> {
  const verdict: LedgerVerdict = { valid: false, checks: [], signers: [] }
  const check = async <T>(name: string, run: () => T | Promise<T>): Promise<T> => {
    const entry: Verdict['checks'][number] = { name, ok: false }
    verdict.checks.push(entry)
    const result = await run()
    entry.ok = true
    return result
  }
  try {
    const { paper, answer, successions } = await check('format', () =>
      readShape(LedgerFile, json, 'the file'),
    )
    const { head, signer } = await check('paper', () => checkPaper(paper))
    const id = idOf(paper.head)
    const signatures: Signature[] = [['issuer', signer, paper.head]]
    const reply =
      answer &&
      (await check('answer', () => {
        const { head: reply, signer: answerer } = checkPaper(answer)
        if (!('about' in reply) || reply.about !== id || SUBJECTS[reply.type] !== head.type)
          throw new Refusal('bad_signature', 'the answer is about another paper')
        for (const last of trace(reply.audience, signer, successions))
          signatures.push(['issuer', last, last.json])
        signatures.push(['audience', answerer, answer.head])
        for (const last of trace(head.audience, answerer, successions))
          signatures.push(['audience', last, last.json])
        return reply
      }))
    await check('anchors', () => anchorSigners(signatures, options, verdict))
    const { type, issuer, audience, issuedAt } = head
    const totals = 'totals' in head ? head.totals : []
    const reference = 'reference' in head ? head.reference : undefined
    const said = { id, type, issuer, audience, issuedAt, totals, reference, outcome: outcomeOf(reply) }
    return { ...verdict, valid: true, paper: said }
  } catch (error) {
    const last = verdict.checks.at(-1)
    if (!(error instanceof Refusal) || last === undefined) throw error
    last.reason = error.message
    return { ...verdict, error: { code: error.code, message: error.message, hint: error.hint } }
  }
}
