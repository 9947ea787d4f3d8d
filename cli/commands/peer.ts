import type { Command } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { formatDuration } from '../../config/units.ts'
import { type PageFlags, readPages, readText, withPageFlags } from '../arguments.ts'
import { bridgeText, protocolText } from '../bridge-text.ts'
import { action, type Context } from '../context.ts'
import { toProblem } from '../errors.ts'
import { fields, note, priceText, printable, table } from '../print.ts'

type Capability = OutputOf<'peers.match'>['items'][number]

function capabilityText({
  id,
  description,
  intentTags,
  price,
  deadline,
  inputSchema,
  outputSchema,
}: Omit<Capability, 'price' | 'deadline' | 'requiresHumanAuthorization'> & Partial<Capability>): string {
  return fields({
    offer: id,
    description,
    tags: intentTags.join(', '),
    price: price && priceText(price),
    deadline: deadline && formatDuration(Number(deadline.slice(2, -1)) * 1000),
    'input schema': JSON.stringify(inputSchema),
    'output schema': JSON.stringify(outputSchema),
  })
}

type Bridged = OutputOf<'bridges.show'>

function describedText(peer: OutputOf<'peers.show'> | Bridged): string {
  const { did, name, description, blocked, capabilities } = peer
  const who =
    'bridge' in peer
      ? { url: peer.url, speaks: bridgeText(peer), version: peer.version, 'claims to be': did }
      : { did }
  const head = fields({
    ...who,
    name,
    description,
    blocked: blocked ? 'yes' : undefined,
    offers: capabilities.length,
  })
  return [head, ...capabilities.map(capabilityText)].join('\n\n')
}

/** The agent at a peer's address, where asking it as a node failed. A node that fails its checks is not shown as less. */
async function asBridged({ client }: Context, peer: string, fault: unknown): Promise<Bridged> {
  const { code } = toProblem(fault)
  if (!['did_unresolvable', 'unsupported', 'not_found'].includes(code)) throw fault
  const found = await client.bridges.show({ peer }).catch((error: unknown) => {
    throw code === 'not_found' || toProblem(error).code === 'unauthorized' ? error : fault
  })
  if (found.isNode && code !== 'not_found') throw fault
  return found
}

async function add(
  context: Context,
  name: string,
  peer: string,
  flags: { bridge?: boolean; token?: string },
): Promise<void> {
  const { client, print } = context
  const token =
    flags.token === undefined ? undefined : (await readText(flags.token, 'Check the path.')).trim()
  if (!flags.bridge && token === undefined) {
    try {
      return print(await client.peers.add({ name, peer }), ({ did }) => `${name} is ${did}`)
    } catch (error) {
      await asBridged(context, peer, error)
    }
  }
  const saved = await client.bridges.add({ name, peer, token })
  note(
    `Its tasks go by ${bridgeText({ bridge: saved.protocol, lacks: ['terms', 'receipt', 'safe_retry'] })}.`,
  )
  print(saved, ({ url }) => printable(`${name} is ${url}`))
}

async function list({ client, print }: Context, flags: PageFlags): Promise<void> {
  const page = await readPages(flags, client.peers.list)
  const { items: bridged } =
    flags.cursor === undefined
      ? await readPages({ limit: Number.POSITIVE_INFINITY }, client.bridges.list)
      : { items: [] }
  const mark = (blocked: boolean): string => (blocked ? 'blocked' : '')
  const nodes = table(
    page,
    'No peer is saved. Save one with "anp-node peer add".',
    ['NAME', 'DID'],
    (one) => [one.name, one.did, mark(one.blocked)],
  )
  if (bridged.length === 0) return print(page, () => nodes)
  const others = table({ items: bridged }, '', ['NAME', 'SPEAKS', 'URL'], (one) => [
    one.name,
    protocolText(one.protocol),
    one.url,
    mark(one.blocked),
  ])
  print({ ...page, bridged }, () => (page.items.length === 0 ? others : `${nodes}\n\n${others}`))
}

export function addPeer(program: Command): void {
  const peer = program.command('peer').description('look at, save and block other nodes and agents')
  peer
    .command('show <peer>')
    .description(
      "show who a peer is and what it offers; a peer is a DID, a node's URL, a multiaddress, a handle, a saved name, or the URL of an ad.json or agent card",
    )
    .option('--bridge', 'show what it offers by plain ANP or A2A, even if it is a node')
    .action(
      action(async (context, peer: string, { bridge }: { bridge?: boolean }) => {
        const { peers, bridges } = context.client
        const shown = bridge
          ? await bridges.show({ peer })
          : await peers.show({ peer }).catch((error: unknown) => asBridged(context, peer, error))
        context.print(shown, describedText)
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
    .option('--bridge', 'reach it by plain ANP or A2A, even if it is a node')
    .option('--token <token>', 'the bearer token that an A2A agent wants, or @FILE, or - for standard input')
    .action(action(add))
  withPageFlags(peer.command('list').description('list the saved peers'))
    .option('--blocked', 'list the block rules instead')
    .action(
      action(async (context, flags: PageFlags & { blocked?: boolean }) => {
        if (!flags.blocked) return list(context, flags)
        context.print(await readPages(flags, context.client.blocks.list), (blocks) =>
          table(blocks, 'Nobody is blocked.', ['RULE', 'SINCE'], ({ rule, blockedAt }) => [rule, blockedAt]),
        )
      }),
    )
  peer
    .command('remove <name>')
    .description('forget a saved name; offers that admit its DID still do')
    .action(
      action(async ({ client, print }, name: string) => {
        const removed = await client.peers.remove({ name }).catch((error: unknown) => {
          if (toProblem(error).code !== 'not_found') throw error
          return client.bridges.remove({ name })
        })
        print(removed, () => `removed ${name}`)
      }),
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
