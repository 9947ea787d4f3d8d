import type { Command } from 'commander'
import { advise } from '../advice.ts'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import {
  grantText,
  noteDelivery,
  peerText,
  previewText,
  readTerms,
  shortId,
  type TermFlags,
  withTerms,
} from '../grant-text.ts'
import { note, table } from '../print.ts'

export function addGrant(program: Command): void {
  const grant = program.command('grant').description('see, answer, revoke and pass on grants of memory')
  withPageFlags(
    grant.command('list').description('list the grants given and held, and the requests that wait'),
  )
    .option('--space <name>', 'only those on this space')
    .option('--all', 'also those that have ended')
    .action(
      action(
        async (
          { client, print },
          { limit, cursor, ...flags }: PageFlags & { space?: string; all?: boolean },
        ) => {
          const saved = await readPages({ limit: Number.POSITIVE_INFINITY }, (page) =>
            client.peers.list(page),
          )
          const names = new Map(saved.items.map(({ did, name }) => [did, name]))
          print(
            await readPages({ limit, cursor }, (page) => client.grants.list({ ...flags, ...page })),
            (page) =>
              table(
                page,
                'There are no grants or requests.',
                ['ID', 'STATE', 'SPACE', 'CAN', 'UNTIL', 'PEER', 'PURPOSE'],
                (one) => [
                  shortId(one.id),
                  one.state,
                  one.space,
                  one.actions.join(','),
                  one.state === 'revoked' ? '' : `${one.expiresAt.slice(0, 16)}Z`,
                  peerText(one, names),
                  one.purpose,
                ],
              ),
          )
        },
      ),
    )
  grant
    .command('show <id>')
    .description('show a grant or a request, with the credentials that came with it')
    .action(
      action(async ({ client, print }, id: string) => print(await client.grants.show({ id }), grantText)),
    )
  withPageFlags(
    grant.command('preview <id>').description('list what a grant lets its holder see, or a request would'),
  )
    .option('--query <text>', 'search as the peer would')
    .action(
      action(async ({ client, print }, id: string, flags: PageFlags & { query?: string }) => {
        print(await client.grants.preview({ ...flags, id }), previewText)
      }),
    )
  withTerms(
    grant.command('approve <id>').description('answer a request with a grant'),
    'what it asks',
    'what it asks, or 7d',
  ).action(
    action(async ({ client, print }, id: string, flags: Omit<TermFlags, 'purpose'>) => {
      const given = await client.grants.approve({ ...(await readTerms(flags)), id })
      print(given, grantText)
      noteDelivery(given)
    }),
  )
  grant
    .command('deny <id>')
    .description('refuse a request')
    .action(
      action(async ({ client, print }, id: string) => print(await client.grants.deny({ id }), grantText)),
    )
  grant
    .command('revoke <id>')
    .summary('end a grant for good, with all that were passed on under it')
    .description(
      "Ends a grant for good, with all that were passed on under it. On this node's own space that holds from the next request on, whether or not the holder can be told. A grant that this node holds is given up.",
    )
    .action(
      action(async ({ client, print }, id: string) => {
        const ended = await client.grants.revoke({ id })
        print(ended, grantText)
        if (ended.delivery === 'pending' && ended.role === 'passed')
          note("It still works until the space's owner has heard of this. The node goes on trying.")
        for (const other of ended.others)
          note(
            advise(
              `Another grant still opens that space to the same holder: "anp-node grant show ${shortId(other)}".`,
            ),
          )
      }),
    )
  withTerms(
    grant
      .command('delegate <id> <peer>')
      .description('pass on a grant that has the action delegate, no wider and no longer'),
    'read',
    '7d, or what is left',
  )
    .option('--purpose <text>', 'what it is for')
    .action(
      action(async ({ client, print }, id: string, peer: string, flags: TermFlags) => {
        const passed = await client.grants.delegate({ ...(await readTerms(flags)), id, peer })
        print(passed, grantText)
        if (passed.state !== 'queued') return noteDelivery(passed)
        process.exitCode = 1
        note(advise(`It counts once the space's owner has committed it. See "anp-node state sent".`))
      }),
    )
}
