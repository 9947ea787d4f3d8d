import type { Command } from 'commander'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { printable, table } from '../print.ts'

function setText({ name, issuers }: { name: string; issuers: string[] }): string {
  return [
    `${name} has ${issuers.length} ${issuers.length === 1 ? 'issuer' : 'issuers'}`,
    ...issuers.map(printable),
  ].join('\n  ')
}

export function addTrust(program: Command): void {
  const trust = program
    .command('trust')
    .description('keep named sets of issuers, for rules such as credential:Member@SET')
  trust
    .command('add <set> <issuer...>')
    .description("add issuers (DIDs, nodes' URLs or saved names) to a set, making it if need be")
    .action(
      action(async ({ client, print }, name: string, issuers: string[]) => {
        print(await client.trust.add({ name, issuers }), setText)
      }),
    )
  withPageFlags(trust.command('list').description('list the sets')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.trust.list), ({ items, next }) => {
        const rows = items.flatMap(({ name, issuers }) =>
          (issuers.length === 0 ? ['(none)'] : issuers).map((issuer) => [name, issuer]),
        )
        return table({ items: rows, next }, 'There are no sets of issuers.', ['SET', 'ISSUER'], (row) => row)
      })
    }),
  )
  trust
    .command('remove <set> [issuer]')
    .description('take an issuer out of a set, or remove the whole set; it holds at the next request')
    .action(
      action(async ({ client, print }, name: string, issuer: string | undefined) => {
        print(await client.trust.remove({ name, issuer }), (set) =>
          issuer === undefined ? `removed ${set.name}; rules that name it admit nobody` : setText(set),
        )
      }),
    )
}
