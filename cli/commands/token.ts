import { type Command, Option } from 'commander'
import { collect, type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { table } from '../print.ts'

export function addToken(program: Command): void {
  const token = program.command('token').description('manage tokens for the local API')
  token
    .command('create <name>')
    .description('make a token and print it, this once')
    .addOption(
      new Option('--scope <scope>', 'an agent delegates and works; an admin also governs')
        .choices(['agent', 'admin'])
        .makeOptionMandatory(),
    )
    .option(
      '--peer <who>',
      'whom an agent may delegate to, as in offer add --allow; repeatable (default: the saved peers)',
      collect,
    )
    .action(
      action(
        async (
          { client, print },
          name: string,
          { scope, peer }: { scope: 'agent' | 'admin'; peer?: string[] },
        ) => {
          print(await client.tokens.create({ name, scope, peers: peer }), (made) => made.token)
        },
      ),
    )
  withPageFlags(token.command('list').description('list the tokens')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.tokens.list), (page) =>
        table(
          page,
          "There are none but the home's own.",
          ['NAME', 'SCOPE', 'CREATED', 'REACHES'],
          ({ name, scope, createdAt, peers }) => [
            name,
            scope,
            createdAt,
            scope === 'admin' ? 'anyone' : peers.join(', ') || 'saved peers',
          ],
        ),
      )
    }),
  )
  token
    .command('revoke <name>')
    .description('revoke a token at once')
    .action(
      action(async ({ client, print }, name: string) =>
        print(await client.tokens.revoke({ name }), () => `revoked ${name}`),
      ),
    )
}
