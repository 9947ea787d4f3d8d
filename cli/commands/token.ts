import { type Command, Option } from 'commander'
import { collect, type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { note, table } from '../print.ts'

export function addToken(program: Command): void {
  const token = program
    .command('token')
    .description('manage tokens for the local API, and for callers by A2A')
  token
    .command('create <name>')
    .description('make a token and print it, this once')
    .addOption(
      new Option(
        '--scope <scope>',
        'an agent delegates and works; an admin also governs; a2a names an outside caller',
      )
        .choices(['agent', 'admin', 'a2a'])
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
    .option('--read-only', 'let an agent recall, find and follow, but neither write nor delegate')
    .action(
      action(
        async (
          { client, print },
          name: string,
          {
            peer,
            space,
            ...flags
          }: {
            scope: 'agent' | 'admin' | 'a2a'
            peer?: string[]
            space?: string[]
            mayShare?: boolean
            readOnly?: boolean
          },
        ) => {
          print(
            await client.tokens.create({ ...flags, name, peers: peer, spaces: space }),
            (made) => made.token,
          )
          if (flags.scope === 'a2a')
            note(`It may call the offers that have --allow token:${name}, on a node started with --a2a.`)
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
          ({ name, scope, createdAt, peers, spaces, mayShare, readOnly }) => [
            name,
            readOnly ? `${scope} (read-only)` : scope,
            createdAt,
            ...{
              admin: ['anyone', 'all'],
              agent: [
                peers.join(', ') || 'saved peers',
                (spaces?.join(', ') || 'default') + (mayShare ? ' (may share)' : ''),
              ],
              a2a: [`offers that allow token:${name}`, 'none'],
            }[scope],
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
