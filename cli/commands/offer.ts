import { resolve } from 'node:path'
import type { Command } from 'commander'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import {
  collect,
  duration,
  type PageFlags,
  readJsonFile,
  readPages,
  wholeNumber,
  withPageFlags,
} from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { UsageError } from '../errors.ts'
import { type ServiceFlags, serviceOf, withServiceFlags } from '../offer-service.ts'
import { fields, note, priceText, table } from '../print.ts'

type Offer = OutputOf<'offers.show'>

interface AddFlags
  extends ServiceFlags,
    Pick<
      InputOf<'offers.add'>,
      'allow' | 'description' | 'price' | 'timeout' | 'deadline' | 'attempts' | 'concurrency' | 'unlisted'
    > {
  exec?: string
  webhook?: string
  pull?: boolean
  tag?: string[]
  inputSchema?: string
  outputSchema?: string
}

function handlerText({ handler }: Offer): string {
  if (handler.type === 'exec') return `exec ${handler.command}`
  if ('group' in handler) return `${handler.type} ${handler.operation} of ${handler.source}`
  return handler.type === 'webhook' ? `webhook ${handler.url}` : handler.type
}

function offerText(offer: Offer): string {
  const { handler } = offer
  return fields({
    name: offer.name,
    description: offer.description,
    tags: offer.tags.join(', '),
    handler: handlerText(offer),
    ...(handler.type === 'exec' ? { folder: handler.cwd, user: handler.user } : {}),
    server: 'group' in handler ? handler.url : undefined,
    secret: handler.type === 'webhook' ? handler.secret : undefined,
    allow: offer.allow.join(', ') || 'nobody',
    price: priceText(offer.price),
    timeout: offer.timeout,
    deadline: offer.deadline,
    attempts: offer.attempts,
    concurrency: offer.concurrency,
    unlisted: offer.unlisted ? 'yes' : undefined,
    'input schema': JSON.stringify(offer.inputSchema),
    'output schema': JSON.stringify(offer.outputSchema),
  })
}

function offersText(page: { items: Offer[]; next?: string | undefined }): string {
  return table(
    page,
    'There are no offers. Add one with "anp-node offer add".',
    ['NAME', 'PRICE', 'HANDLER', 'ALLOW'],
    (one) => [one.name, priceText(one.price), handlerText(one), one.allow.join(', ') || 'nobody'],
  )
}

function handlerOf({ exec, webhook, cwd, user }: AddFlags): InputOf<'offers.add'>['handler'] {
  if (exec !== undefined) return { type: 'exec', command: exec, cwd: resolve(cwd ?? '.'), user }
  if ((cwd ?? user) !== undefined) throw new UsageError('--cwd and --user go with --exec only')
  return webhook === undefined ? { type: 'pull' } : { type: 'webhook', url: webhook }
}

async function add({ client, print }: Context, name: string, flags: AddFlags): Promise<void> {
  const { exec, webhook, pull, mcp, openapi, a2a, only, tag: tags, inputSchema, outputSchema } = flags
  if ([exec, webhook, pull, mcp, openapi, a2a].filter((given) => given !== undefined).length !== 1) {
    throw new UsageError(
      'give exactly one of --exec, --webhook and --pull, or of --mcp, --openapi and --a2a',
      'For example --exec "wc -w".',
    )
  }
  const service = await serviceOf(flags)
  const { allow = [], description, price, timeout, deadline, attempts, concurrency, unlisted } = flags
  const terms = {
    ...{ name, allow, description, price, timeout, deadline, attempts, concurrency, unlisted, tags },
    inputSchema: inputSchema === undefined ? undefined : await readJsonFile(inputSchema, '--input-schema'),
    outputSchema:
      outputSchema === undefined ? undefined : await readJsonFile(outputSchema, '--output-schema'),
  }
  const added =
    service === undefined
      ? await client.offers.add({ ...terms, handler: handlerOf(flags) })
      : await client.offers.wrap({ ...terms, service, only })
  if (allow.length === 0) note('Nobody may call this offer yet. Add it again with --allow WHO.')
  const { url, multiaddrs } = await client.node.status()
  if (url === null && multiaddrs.length === 0)
    note('A did:key node has no address, so nobody can reach this offer. Start it with --p2p.')
  if (!('items' in added)) return print(added, offerText)
  for (const text of added.notes) note(text)
  print(added, offersText)
}

export function addOffer(program: Command): void {
  const offer = program.command('offer').description("manage what this node's agent does for others")
  const adding = offer
    .command('add <name>')
    .summary('offer a capability')
    .description(
      'Offers a capability, in place of any offer of that name. Nobody may call it unless --allow admits them.',
    )
    .option(
      '--exec <command>',
      'run this shell line for each task: input on standard input, output on standard output',
    )
    .option('--webhook <url>', 'post each task there, signed as Standard Webhooks')
    .option('--pull', 'let the agent claim tasks from the local API')
  withServiceFlags(adding)
    .option(
      '--allow <who>',
      "admit a DID, a node's URL, a saved peer, domain:<host>[/path], credential:<Type>@<issuer>, token:<name> or anyone; repeatable",
      collect,
    )
    .option('--description <text>', 'what it does')
    .option('--tag <tag>', 'a word to be found by; repeatable', collect)
    .option('--input-schema <file>', 'a JSON Schema that inputs must meet')
    .option('--output-schema <file>', 'a JSON Schema that outputs must meet; a command then prints JSON')
    .option('--price <price>', 'such as "0.05 USD" (default: free)')
    .option('--timeout <duration>', 'how long one attempt may run (default: 1h)', duration)
    .option(
      '--deadline <duration>',
      'how long a task may take in all, as the terms promise (default: 1d)',
      duration,
    )
    .option(
      '--attempts <n>',
      'above 1, an attempt that a crash cut off is run again (default: 1)',
      wholeNumber,
    )
    .option(
      '--concurrency <n>',
      'how many run at once (default: 4 commands, 32 webhooks, 256 claimed)',
      wholeNumber,
    )
    .option('--unlisted', 'leave it out of ad.json, and describe it only to those admitted')
    .option('--cwd <dir>', 'where the command runs (default: this folder)')
    .option('--user <name>', 'run the command as this user; the node must run as root')
    .addHelpText(
      'after',
      '\nExamples:\n  anp-node offer add count --exec "wc -w" --allow http://localhost:7400\n  anp-node offer add pets --openapi openapi.yaml --only listPets --only getPet --allow domain:example.com',
    )
    .action(action(add))
  withPageFlags(offer.command('list').description('list the offers')).action(
    action(async ({ client, print }, flags: PageFlags) =>
      print(await readPages(flags, client.offers.list), offersText),
    ),
  )
  offer
    .command('show <name>')
    .description("show one offer, with its webhook's secret")
    .action(
      action(async ({ client, print }, name: string) => print(await client.offers.show({ name }), offerText)),
    )
  offer
    .command('remove <name>')
    .description(
      'withdraw an offer, or all that were wrapped under a name: running tasks finish, and waiting ones fail',
    )
    .action(
      action(async ({ client, print }, name: string) =>
        print(await client.offers.remove({ name }), () => `removed ${name}`),
      ),
    )
}
