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
    .option(
      '--space <name>',
      'a space that an agent may read and write, or projects/* for all under it; repeatable (default: default)',
      collect,
    )
    .option(
      '--may-share',
      'let an agent share those spaces with those peers, to read, export or write, for up to 7d',
    )
    .action(
      action(
        async (
          { client, print },
          name: string,
          {
            peer,
            space,
            ...flags
          }: { scope: 'agent' | 'admin'; peer?: string[]; space?: string[]; mayShare?: boolean },
        ) => {
          print(
            await client.tokens.create({ ...flags, name, peers: peer, spaces: space }),
            (made) => made.token,
          )
        },
      ),
    )
  withPageFlags(token.command('list').description('list the tokens')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.tokens.list), (page) =>
        table(
          page,
          "There are none but the home's own.",
          ['NAME', 'SCOPE', 'CREATED', 'REACHES', 'SPACES'],
          ({ name, scope, createdAt, peers, spaces, mayShare }) => [
            name,
            scope,
            createdAt,
            scope === 'admin' ? 'anyone' : peers.join(', ') || 'saved peers',
            scope === 'admin' ? 'all' : (spaces?.join(', ') || 'default') + (mayShare ? ' (may share)' : ''),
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
