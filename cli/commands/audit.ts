import type { Command } from 'commander'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { printProblem } from '../errors.ts'
import { table } from '../print.ts'

export function addAudit(program: Command): void {
  const audit = program.command('audit').description('read and check the signed log of what the node did')
  withPageFlags(audit.command('list').description('list entries, newest first')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.audit.list), (page) =>
        table(
          page,
          'There are no entries.',
          ['SEQ', 'AT', 'TYPE', 'FACTS'],
          ({ seq, at, type, ...facts }) => [
            seq,
            at,
            type,
            Object.entries(facts)
              .map(([name, value]) => `${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`)
              .join(' '),
          ],
        ),
      )
    }),
  )
  audit
    .command('verify')
    .description('check that no entry was changed, removed or moved')
    .action(
      action(async ({ client, print, json }) => {
        const verdict = await client.audit.verify()
        if (!verdict.valid) process.exitCode = 1
        print(verdict, ({ valid, entries, head }) =>
          valid ? `valid: ${entries} entries, head ${head}` : 'not valid',
        )
        if (verdict.error !== undefined && !json) printProblem(verdict.error)
      }),
    )
}
