import type { Command } from 'commander'
import type { Calls } from '../../client/calls.ts'
import { advise } from '../advice.ts'
import { collect, type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { fields, note, printable, table } from '../print.ts'
import { addDirectoryCrawl } from './directory-crawl.ts'

type Joining = Awaited<ReturnType<Calls['directory']['join']>>

function joinText({ did, state, validUntil, listing }: Joining): string {
  if (listing === undefined)
    return printable(`"anp-node find" now searches ${did}; this node is not listed there`)
  const head =
    state === 'listed'
      ? `listed at ${did} until ${validUntil}, and renewed while this node runs`
      : `joined ${did}, which has not taken the listing yet; the node keeps trying`
  const { name, description, offers, credentials, multiaddrs } = listing
  const shown = { name, description, offer: offers, credential: credentials, multiaddr: multiaddrs }
  return `${printable(head)}\nWhoever may read it, or a directory that follows it, sees this node's DID and:\n${fields(shown)}`
}

function detailOf({ validUntil, unverified, refused }: Omit<Joining, 'listing'>): string {
  const parts = [
    validUntil && `until ${validUntil}`,
    unverified && `${unverified} unverified`,
    refused && `${refused} refused`,
  ]
  return parts.filter(Boolean).join(', ')
}

function noteError({ error }: Pick<Joining, 'error'>): void {
  for (const line of [error?.message, error?.hint]) if (line !== undefined) note(advise(line))
}

function addMembership(directory: Command): void {
  directory
    .command('join <peer>')
    .description("search a directory, and keep this node's offers listed in it")
    .option('--search-only', 'use it without being listed')
    .option(
      '--show <type>',
      'make held credentials of this type public, with all their claims; repeatable',
      collect,
    )
    .action(
      action(async ({ client, print }, peer: string, flags: { searchOnly?: boolean; show?: string[] }) => {
        const joined = await client.directory.join({ peer, searchOnly: flags.searchOnly, show: flags.show })
        print(joined, joinText)
        noteError(joined)
        for (const omitted of joined.listing?.omitted ?? []) note(`The listing leaves out ${omitted}.`)
        if (joined.listing?.offers.length === 0)
          note(
            'It has no offers to list yet. Each "anp-node offer add" appears by itself, unless it is --unlisted.',
          )
      }),
    )
  directory
    .command('leave <peer>')
    .description('stop using a directory, and withdraw the listing from it')
    .action(
      action(async ({ client, print }, peer: string) => {
        const left = await client.directory.leave({ peer })
        print(left, ({ did, state }) =>
          printable(
            `left ${did}${state === 'left' ? '' : '; the node will withdraw its listing once that answers'}`,
          ),
        )
        noteError(left)
      }),
    )
  withPageFlags(
    directory.command('list').description('list the directories that this node has joined or follows'),
  ).action(
    action(async ({ client, print }, flags: PageFlags) => {
      const page = await readPages(flags, (paging) => client.directory.list({ ...paging, confirm: true }))
      const empty = 'This node has joined no directory. Join one with "anp-node directory join PEER".'
      print(page, () =>
        table(page, empty, ['RELATION', 'STATE', 'SAVED AS', 'DID', 'DETAIL'], (one) => [
          one.relation,
          one.state,
          one.name,
          one.did,
          detailOf(one),
        ]),
      )
      for (const one of page.items) noteError(one)
    }),
  )
}

function addFederation(directory: Command): void {
  directory
    .command('federate <peer>')
    .description('on a directory: follow another, and list here what it lists')
    .action(
      action(async ({ client, print }, peer: string) => {
        const followed = await client.directory.federate({ peer })
        print(followed, ({ did }) =>
          printable(`following ${did}; to have it list this one's members, federate there too`),
        )
        noteError(followed)
      }),
    )
  directory
    .command('unfederate <peer>')
    .description('on a directory: stop following another, and drop what only that one had brought')
    .action(
      action(async ({ client, print }, peer: string) =>
        print(await client.directory.unfederate({ peer }), ({ did }) =>
          printable(`no longer following ${did}`),
        ),
      ),
    )
}

function addMembers(directory: Command): void {
  withPageFlags(
    directory.command('members').description('on a directory: list those who have joined it'),
  ).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.directory.members), (page) =>
        table(page, 'Nobody has joined this directory.', ['STATE', 'OFFERS', 'DID', 'NAME'], (one) => [
          one.reason === undefined ? one.state : `${one.state} (${one.reason})`,
          one.offers.length,
          one.did,
          one.name,
        ]),
      )
    }),
  )
  directory
    .command('admit <who>')
    .description('on a directory: let in a PEER, a domain:, a credential: or anyone')
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.directory.admit({ who }), ({ rule, needsCredential }) =>
          printable(
            needsCredential
              ? `${rule} is no longer kept out, and may join by the directory's rules. Admit it once more, and it needs no credential.`
              : `${rule} may join`,
          ),
        ),
      ),
    )
  directory
    .command('remove <who>')
    .description(
      "on a directory: drop an agent's listing and keep it out until it is admitted; or remove a rule",
    )
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.directory.remove({ who }), ({ rule, isBarred }) =>
          printable(
            isBarred ? `${rule} is kept out until "anp-node directory admit"` : `removed the rule ${rule}`,
          ),
        ),
      ),
    )
  withPageFlags(
    directory.command('rules').description('on a directory: list who may join, and who was removed'),
  ).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.directory.rules), (page) =>
        table(
          page,
          'Nobody may join yet. Let someone in with "anp-node directory admit WHO".',
          ['EFFECT', 'WHO', 'SINCE'],
          (one) => [one.effect, one.rule, one.addedAt ?? '(directory.allow)'],
        ),
      )
    }),
  )
}

export function addDirectory(program: Command): void {
  const directory = program.command('directory').description('join directories; with --directory, run one')
  for (const add of [addMembership, addFederation, addMembers, addDirectoryCrawl]) add(directory)
}
