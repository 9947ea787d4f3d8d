import type { Command } from 'commander'
import type { Verdict } from '../../protocol/evidence.ts'
import { collect, readJsonFile } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { printProblem, toProblem, UsageError } from '../errors.ts'
import { columns, fields } from '../print.ts'
import { priceText } from './offer.ts'

interface Flags {
  signer?: string[]
  online?: boolean
}

export function addVerify(program: Command): void {
  program
    .command('verify <file>')
    .summary("check a task's evidence, with no node and no network")
    .description(
      'Checks the file that "task export" wrote, and says what ties each signer\'s keys to its DID. Offline that proves keys, never domains: a did:web needs --online, or --signer with its root key.',
    )
    .option(
      '--signer <did>',
      'require this party: a fingerprinted DID, or the did:key of its root; repeatable',
      collect,
    )
    .option('--online', "also fetch the signers' DID documents")
    .action(
      action(async (context, file: string, flags: Flags) => {
        const typo = flags.signer?.find((signer) => !signer.startsWith('did:'))
        if (typo !== undefined)
          throw new UsageError(`--signer takes a DID, not ${typo}`, '"anp-node peer show" gives a peer\'s.')
        const verdict = await verify(context, file, flags).catch((error: unknown): Verdict => {
          const problem = toProblem(error)
          if (problem.code === 'internal') throw error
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
  { signer: pins = [], online }: Flags,
): Promise<Verdict> {
  const hint =
    'Give the file that "task export" wrote. A credential is checked by "anp-node credential verify", and the audit log by "anp-node audit verify".'
  const json = await readJsonFile(file, 'the evidence', hint)
  const { verifyEvidence } = await import('../../protocol/evidence.ts')
  if (!online) return verifyEvidence(json, { pins })
  const { withResolver } = await import('../../node/resolver.ts')
  return withResolver(home, pins, (resolve) => verifyEvidence(json, { pins, resolve }))
}

function verdictText({ valid, checks, signers, task }: Verdict): string {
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
  ]
    .filter(Boolean)
    .join('\n\n')
}
