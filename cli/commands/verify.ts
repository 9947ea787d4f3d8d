import type { Command } from 'commander'
import { checkReadable, digestOfFile } from '../../client/task-files.ts'
import type { AnchorOptions } from '../../protocol/anchor.ts'
import type { Verdict } from '../../protocol/evidence.ts'
import type { LedgerVerdict } from '../../protocol/ledger-file.ts'
import type { LineageVerdict } from '../../protocol/spaces/lineage.ts'
import { collect, readJsonFile } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { printProblem, toProblem, UsageError } from '../errors.ts'
import { columns, fields, priceText } from '../print.ts'
import { sizeText } from '../progress.ts'

interface Flags {
  signer?: string[]
  online?: boolean
  key?: string[]
  file?: string[]
}

type AnyVerdict = Omit<Verdict, 'signers'> &
  Omit<LineageVerdict, 'signers'> &
  Pick<LedgerVerdict, 'paper'> &
  Pick<Verdict | LineageVerdict | LedgerVerdict, 'signers'>

export function addVerify(program: Command): void {
  program
    .command('verify <file>')
    .summary("check a task's evidence, a space's lineage or a ledger's paper, with no node and no network")
    .description(
      'Checks the file that "task export", "state export" or "ledger export ID" wrote, and says what ties each signer\'s keys to its DID. Offline that proves keys, never domains: a did:web needs --online, or --signer with its root key.',
    )
    .option(
      '--signer <did>',
      'require this party: a fingerprinted DID, or the did:key of its root; repeatable',
      collect,
    )
    .option('--online', "also fetch the signers' DID documents")
    .option(
      '--key <key>',
      "show who wrote each revision of a lineage's record, by what right; repeatable",
      collect,
    )
    .option(
      '--file <path>',
      'require that this is one of the files that went with the task, or came back; repeatable',
      collect,
    )
    .action(
      action(async (context, file: string, flags: Flags) => {
        const typo = flags.signer?.find((signer) => !signer.startsWith('did:'))
        if (typo !== undefined)
          throw new UsageError(`--signer takes a DID, not ${typo}`, '"anp-node peer show" gives a peer\'s.')
        // A path that cannot be read says nothing about the evidence.
        for (const path of flags.file ?? []) await checkReadable(path)
        const verdict = await verify(context, file, flags)
          .then((signed) => checkFiles(signed, flags.file))
          .catch((error: unknown): AnyVerdict => {
            const problem = toProblem(error)
            if (problem.code === 'internal' || error instanceof UsageError) throw error
            return { valid: false, checks: [], signers: [], error: problem }
          })
        if (!verdict.valid) process.exitCode = 1
        context.print(verdict, verdictText)
        if (verdict.error !== undefined && !context.json) printProblem(verdict.error)
      }),
    )
}

async function verify(
  { home }: Context,
  file: string,
  { signer: pins = [], online, key }: Flags,
): Promise<AnyVerdict> {
  const keys = key?.map((one) => one.normalize('NFC'))
  if (!online) return verifyFile(file, { pins }, keys)
  const { withResolver } = await import('../../node/resolver.ts')
  return withResolver(home, pins, (resolve) => verifyFile(file, { pins, resolve }, keys))
}

async function verifyFile(
  file: string,
  options: AnchorOptions,
  keys: string[] | undefined,
): Promise<AnyVerdict> {
  const { verifyInLines } = await import('../lineage-file.ts')
  const streamed = await verifyInLines(file, { ...options, keys })
  if (streamed !== undefined) return streamed
  const hint =
    'Give the file that "task export", "state export" or "ledger export ID" wrote. A credential is checked by "anp-node credential verify", and the audit log by "anp-node audit verify".'
  const json = await readJsonFile(file, 'the evidence', hint)
  const { isLineage, partsOf, verifyLineage } = await import('../../protocol/spaces/lineage.ts')
  if (isLineage(json)) return verifyLineage(partsOf(json), { ...options, keys })
  if (keys !== undefined)
    throw new UsageError(
      '--key is for a lineage, and this file is none',
      'Give the file that "state export" wrote.',
    )
  const { isLedgerFile, verifyLedgerFile } = await import('../../protocol/ledger-file.ts')
  if (isLedgerFile(json)) return verifyLedgerFile(json, options)
  const { verifyEvidence } = await import('../../protocol/evidence.ts')
  return verifyEvidence(json, options)
}

/** Evidence names files by their digests, so whoever has one can show that it is the same. */
async function checkFiles(verdict: AnyVerdict, paths: string[] = []): Promise<AnyVerdict> {
  const { valid, checks, signers, files = [] } = verdict
  for (const path of valid ? paths : []) {
    const digest = await digestOfFile(path)
    const match = files.find((one) => one.digest === digest)
    if (match !== undefined) {
      checks.push({ name: `file ${path} is ${match.direction}/${match.name}`, ok: true })
      continue
    }
    const message = `${path} is none of the files that the evidence names`
    checks.push({ name: `file ${path}`, ok: false, reason: message })
    return { valid: false, checks, signers, error: { code: 'digest_mismatch', message } }
  }
  return verdict
}

function revisionText(change: NonNullable<LineageVerdict['revisions']>[number]): string {
  const { key, revision, op, cause, at, writer, trust, proposer, token, authority, seq, parent } = change
  const asker = token === undefined ? proposer : `token:${token}`
  return fields({
    revision: `${revision} of ${key}`,
    change: `${op}${cause === undefined ? '' : ` in a ${cause}`}, commit ${seq}, at ${at}`,
    writer: `${writer} (${trust})`,
    'asked by': asker === writer ? undefined : asker,
    right: authority === 'owner' || authority === 'agent' ? authority : `grant ${authority}`,
    'on top of': parent,
  })
}

function paperText({ type, totals, ...paper }: NonNullable<LedgerVerdict['paper']>): string {
  const { id, issuer, audience, issuedAt, reference, outcome } = paper
  return fields({
    [type.replace('Ledger', '').toLowerCase()]: id,
    issuer,
    audience,
    issued: issuedAt,
    total: totals.map(
      ({ payer, amount, currency, state }) => `${payer} pays ${amount} ${currency} (${state})`,
    ),
    reference,
    outcome,
  })
}

function verdictText(verdict: AnyVerdict): string {
  const {
    valid,
    checks,
    signers,
    task,
    name,
    space,
    head,
    at,
    commits,
    records,
    withheld,
    revisions,
    files,
    paper,
  } = verdict
  return [
    valid ? 'valid' : 'not valid',
    columns(checks.map(({ ok, name }) => [ok ? 'ok' : 'FAILED', name])),
    columns(signers.map(({ role, anchor, did, note }) => [role, anchor, did, note && `(${note})`])),
    task &&
      fields({
        task: task.taskId,
        capability: task.capability,
        state: task.state,
        price: priceText(task.price),
        finished: task.finishedAt,
      }),
    files &&
      columns(files.map(({ direction, name, size, digest }) => [direction, name, sizeText(size), digest])),
    paper && paperText(paper),
    space && fields({ name, space, head, signed: at, commits, records, withheld }),
    revisions && (revisions.map(revisionText).join('\n\n') || 'No commit names such a key.'),
  ]
    .filter(Boolean)
    .join('\n\n')
}
