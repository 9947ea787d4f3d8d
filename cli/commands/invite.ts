import type { Command } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { collect, duration, type PageFlags, readPages, readText, withPageFlags } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { UsageError } from '../errors.ts'
import { fields, note, table } from '../print.ts'

interface Flags {
  name?: string
  offer?: string[]
}

function withWishes(command: Command): Command {
  return command
    .option('--name <name>', 'save the other node under this name (default: what it calls itself)')
    .option('--offer <name>', "admit it to this offer of this node's; repeatable", collect)
}

async function invite(
  { client, print, json }: Context,
  { offer: offers, ...rest }: Flags & { for?: string; tenant?: boolean },
): Promise<void> {
  const invitation = await client.invitations.create({ ...rest, offers })
  print(invitation, ({ link }) => link)
  if (json) return
  const { id, expiresAt, tenant } = invitation
  note(
    `Invitation ${id} works once, until ${expiresAt}. Whoever has the link can use it, so send it privately.`,
  )
  note(`The other side runs: anp-node ${tenant ? 'start --via' : 'join'} LINK`)
  if (tenant) note('To be saved as a peer too, or if it has a node already: anp-node join LINK')
  const { url, troubles } = await client.node.status()
  for (const trouble of troubles) note(`Degraded, so the link may not work yet: ${trouble}`)
  if (url?.startsWith('http://localhost'))
    note('This node is on localhost, so only a node on this machine can join.')
}

async function join(
  { client, print, json }: Context,
  typed: string,
  { name, offer: offers }: Flags,
): Promise<void> {
  const joined = await client.invitations.join({
    link: await readText(typed, 'Check the path.'),
    name,
    offers,
  })
  print(joined, ({ name, did, offers, offered }: OutputOf<'invitations.join'>) =>
    fields({ 'paired with': name, did, 'you may use': offers.join(', '), 'it may use': offered.join(', ') }),
  )
  const { hub } = joined
  if (!json && hub !== undefined && !(await client.node.status()).url?.startsWith(`${hub}/`))
    note(`The hub has admitted this node. To be reached through it: anp-node move --via ${hub}`)
}

export function addInvite(program: Command): void {
  const inviting = withWishes(program.command('invite'))
    .summary('print a one-time link by which another node pairs with this one')
    .description(
      'Prints a one-time link. When another node runs "join" with it, each saves the other as a peer, and the joiner is admitted to the offers named here.',
    )
    .option('--for <duration>', 'how long the link works, 30d at most (default: 1d)', duration)
    .option('--tenant', 'at a hub: admit the other node as a tenant too')
    .addHelpText('after', '\nExample:\n  anp-node invite --name bob --offer count')
    .action(action(invite))
  withPageFlags(inviting.command('list').description('list the invitations')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.invitations.list), (page) =>
        table(
          page,
          'There is no invitation. Make one with "anp-node invite".',
          ['ID', 'STATE', 'NAME', 'OFFERS', 'EXPIRES', 'USED BY'],
          ({ id, state, name, offers, tenant, expiresAt, usedBy }) => [
            id,
            state,
            name,
            [...offers, ...(tenant ? ['(tenant)'] : [])].join(', '),
            expiresAt,
            usedBy,
          ],
        ),
      )
    }),
  )
  inviting
    .command('revoke <id>')
    .description('revoke an invitation by which nobody has paired yet')
    .action(
      action(async ({ client, print }, id: string) => {
        // A link given by mistake must not travel in a path.
        if (!/^[0-9a-f]+$/.test(id))
          throw new UsageError('that is not the id of an invitation', 'See "anp-node invite list".')
        print(await client.invitations.revoke({ id }), () => `revoked ${id}`)
      }),
    )
  withWishes(program.command('join <link>'))
    .summary('pair with the node that made a link')
    .description(
      'Pairs with the node that made a link with "invite". Give - or @FILE to keep the link out of the shell\'s history.',
    )
    .action(action(join))
}
