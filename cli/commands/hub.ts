import type { Command } from 'commander'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { printable, table } from '../print.ts'
import { sizeText } from '../progress.ts'

export function addHub(program: Command): void {
  const hub = program.command('hub').description('on a node started with --hub: see and choose its tenants')
  withPageFlags(hub.command('list').description('list the tenants, with what they use')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      const headings = ['ID', 'STATE', 'STORED', 'CIRCUITS', 'TODAY', 'SAVED AS', 'ROOT KEY']
      print(await readPages(flags, client.hub.list), (page) =>
        table(page, 'This hub has no tenants.', headings, (one) => [
          one.id,
          one.state,
          sizeText(one.stored),
          one.circuits,
          sizeText(one.traffic),
          one.name,
          one.rootKey,
        ]),
      )
    }),
  )
  hub
    .command('admit <who>')
    .description("let in a node's root key, DID or URL, a domain:, a credential: or anyone")
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.hub.admit({ who }), ({ rule }) =>
          printable(`${rule} may be a tenant; one that is waiting gets in by itself`),
        ),
      ),
    )
  withPageFlags(hub.command('rules').description('list who may be a tenant, and who was removed')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.hub.rules), (page) =>
        table(page, 'Only those with an invitation may join.', ['EFFECT', 'WHO', 'SINCE'], (one) => [
          one.effect,
          one.rule,
          one.addedAt ?? '(hub.allow)',
        ]),
      )
    }),
  )
  hub
    .command('remove <who>')
    .description('remove a tenant and keep it out until it is admitted again; or remove a rule')
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.hub.remove({ who }), ({ tenants, rules }) =>
          [
            ...tenants.map(({ url }) => `removed the tenant ${url}`),
            ...rules.map((rule) => `removed the rule ${rule}`),
          ]
            .map(printable)
            .join('\n'),
        ),
      ),
    )
}
