import type { Command } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { formatDuration } from '../../config/units.ts'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { fields, printable, table } from '../print.ts'
import { priceText } from './offer.ts'

type Capability = OutputOf<'peers.match'>['items'][number]

function capabilityText({
  id,
  description,
  intentTags,
  price,
  deadline,
  inputSchema,
  outputSchema,
}: Capability): string {
  return fields({
    offer: id,
    description,
    tags: intentTags.join(', '),
    price: priceText(price),
    deadline: formatDuration(Number(deadline.slice(2, -1)) * 1000),
    'input schema': JSON.stringify(inputSchema),
    'output schema': JSON.stringify(outputSchema),
  })
}

export function addPeer(program: Command): void {
  const peer = program.command('peer').description('look at, save and block other nodes')
  peer
    .command('show <peer>')
    .description(
      "show who a peer is and what it offers; a peer is a DID, a node's URL, a multiaddress, a handle or a saved name",
    )
    .action(
      action(async ({ client, print }, peer: string) => {
        print(await client.peers.show({ peer }), ({ did, name, description, blocked, capabilities }) =>
          [
            fields({
              did,
              name,
              description,
              blocked: blocked ? 'yes' : undefined,
              offers: capabilities.length,
            }),
            ...capabilities.map(capabilityText),
          ].join('\n\n'),
        )
      }),
    )
  peer
    .command('match <peer> <need>')
    .description("ask which of a peer's offers meet a need and admit this node, best first")
    .action(
      action(async ({ client, print }, peer: string, need: string) => {
        print(
          await client.peers.match({ peer, need }),
          ({ items }) => items.map(capabilityText).join('\n\n') || 'No offer that admits this node matches.',
        )
      }),
    )
  peer
    .command('terms <peer> <capability>')
    .description("get and verify a peer's signed terms, without sending a task")
    .action(
      action(async ({ client, print }, peer: string, capability: string) => {
        print(
          await client.peers.terms({ peer, capability }),
          ({ terms, offer }) =>
            `${capabilityText(offer)}\n\n${fields({ 'signed by': terms.worker as string, 'valid until': terms.validUntil as string })}`,
        )
      }),
    )
  peer
    .command('add <name> <peer>')
    .description('save a peer under a name; agent tokens reach saved peers')
    .action(
      action(async ({ client, print }, name: string, peer: string) => {
        print(await client.peers.add({ name, peer }), ({ did }) => `${name} is ${did}`)
      }),
    )
  withPageFlags(peer.command('list').description('list the saved peers'))
    .option('--blocked', 'list the block rules instead')
    .action(
      action(async ({ client, print }, flags: PageFlags & { blocked?: boolean }) => {
        if (flags.blocked) {
          const blocks = await readPages(flags, client.blocks.list)
          return print(blocks, () =>
            table(blocks, 'Nobody is blocked.', ['RULE', 'SINCE'], ({ rule, blockedAt }) => [
              rule,
              blockedAt,
            ]),
          )
        }
        print(await readPages(flags, client.peers.list), (page) =>
          table(
            page,
            'No peer is saved. Save one with "anp-node peer add".',
            ['NAME', 'DID'],
            ({ name, did, blocked }) => [name, did, blocked ? 'blocked' : ''],
          ),
        )
      }),
    )
  peer
    .command('remove <name>')
    .description('forget a saved name; offers that admit its DID still do')
    .action(
      action(async ({ client, print }, name: string) =>
        print(await client.peers.remove({ name }), () => `removed ${name}`),
      ),
    )
  peer
    .command('block <who>')
    .description('refuse new work from and to a peer or domain:<host>, whatever other rules say')
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.blocks.add({ who }), ({ rule }) =>
          rule.startsWith('credential:')
            ? `blocked ${printable(rule)}\nSuch credentials now count for nothing. Other rules can still admit their holders: to stop one, block its DID.`
            : `blocked ${rule}`,
        ),
      ),
    )
  peer
    .command('unblock <who>')
    .description('lift a block')
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.blocks.remove({ who }), ({ rule }) => `unblocked ${rule}`),
      ),
    )
}
