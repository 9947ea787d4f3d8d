import type { Command } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { collect } from '../arguments.ts'
import { action } from '../context.ts'
import { readSecured } from '../credential-text.ts'
import { printProblem, toProblem } from '../errors.ts'
import { columns, fields, note } from '../print.ts'

type Verdict = OutputOf<'credentials.verify'>

interface Flags {
  require?: string[]
  holder?: string
  audience?: string
  nonce?: string
}

export function addCredentialVerify(credential: Command): void {
  credential
    .command('verify <file>')
    .summary('check a credential or presentation, and print each check')
    .description(
      "Has this home's node check the signature, dates and status of a credential, or of a presentation and each credential in it. Anyone can issue a credential: --require says whose you trust.",
    )
    .option(
      '--require <who>',
      'a rule that it must meet, such as credential:Audited@ISSUER; repeatable',
      collect,
    )
    .option('--holder <peer>', 'whom it must be about')
    .option(
      '--audience <name>',
      'whom a presentation must be addressed to (default: this node, if it names anyone)',
    )
    .option('--nonce <text>', 'the challenge that a presentation must answer')
    .action(
      action(async ({ client, print, json }, file: string, flags: Flags) => {
        const verdict = await readSecured(file).then(
          (secured) => client.credentials.verify({ credential: secured, ...flags }),
          (error: unknown): Verdict => {
            const problem = toProblem(error)
            if (problem.code !== 'credential_invalid') throw error
            const checks = [{ name: 'format', ok: false, reason: problem.message }]
            return { valid: false, kind: 'credential', checks, credentials: [], error: problem }
          },
        )
        if (!verdict.valid) process.exitCode = 1
        print(verdict, verdictText)
        if (json) return
        if (verdict.error !== undefined) printProblem(verdict.error)
        else if (flags.require === undefined) {
          note('Anyone can issue a credential. To demand an issuer, add --require credential:TYPE@ISSUER.')
        }
      }),
    )
}

function verdictText({ valid, checks, credentials }: Verdict): string {
  const rows = checks.map(({ name, ok, skipped, reason, credential }) => [
    skipped ? 'skipped' : ok ? 'ok' : 'FAILED',
    credential === undefined ? name : `${name} of ${credential}`,
    reason,
  ])
  const contents = credentials.map(({ id, type, issuer, subject, claims, format, validUntil }) =>
    fields({ id, type, issuer, subject, claims: JSON.stringify(claims), format, 'valid until': validUntil }),
  )
  return [valid ? 'valid' : 'not valid', columns(rows), ...contents].join('\n\n')
}
