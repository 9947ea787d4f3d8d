import { resolve } from 'node:path'
import { type Command, Option } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import type { Json } from '../../did/json.ts'
import { collect, duration, type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { readClaims, readSecured, securedText } from '../credential-text.ts'
import { writeWhole } from '../out-file.ts'
import { fields, note, printable, table } from '../print.ts'
import { addCredentialVerify } from './credential-verify.ts'

type View = Omit<OutputOf<'credentials.revoke'>, 'warning'>
type Format = View['format']

interface IssueFlags {
  type: string
  claim?: string[]
  for?: string
  format?: Format
  status: boolean
  out?: string
}

interface PresentFlags {
  audience?: string
  nonce?: string
  for?: string
  format?: Format
  out?: string
}

const formatOption = (text: string): Option =>
  new Option('--format <format>', text).choices(['jwt', 'vc+jwt', 'eddsa-jcs-2022'])

function viewText({
  id,
  role,
  state,
  type,
  issuer,
  subject,
  claims,
  format,
  validUntil,
  revocable,
}: View): string {
  const shown = Object.keys(claims).length === 0 ? undefined : JSON.stringify(claims)
  return fields({
    id,
    type,
    issuer,
    subject,
    claims: shown,
    format,
    'valid until': validUntil,
    state: role === 'held' || revocable ? state : `${state}, and can never be revoked`,
  })
}

/** Writes what `make` gives to --out, or else alone to standard output, so that it fits in a pipe. */
async function handOut<Value extends object>(
  { print }: Context,
  out: string | undefined,
  make: () => Promise<Value>,
  securedOf: (value: Value) => Json,
  summary: (value: Value) => string,
): Promise<void> {
  if (out === undefined || out === '-') return print(await make(), (value) => securedText(securedOf(value)))
  const value = await writeWhole(out, async (write) => {
    const made = await make()
    await write(`${securedText(securedOf(made))}\n`)
    return made
  })
  print({ ...value, file: resolve(out) }, () => `${summary(value)}wrote ${printable(out)}`)
}

export function addCredential(program: Command): void {
  const credential = program.command('credential').description('issue, hold, check and revoke credentials')
  credential
    .command('issue <subject>')
    .summary('vouch for a peer')
    .description(
      'Signs a credential about a peer (a DID, a URL or a saved name), which that peer then adds. This node must stay reachable, since verifiers fetch its status list.',
    )
    .requiredOption('--type <type>', 'what it attests, such as AuditedSupplier')
    .option('--claim <name=value>', 'a claim as text, or with name:=value as JSON; repeatable', collect)
    .option('--for <duration>', 'how long it is valid (default: 90d)', duration)
    .addOption(formatOption('jwt is VC 1.1, and the others VC 2.0 (default: jwt)'))
    .option('--no-status', 'leave out the status, so that it can never be revoked')
    .option('--out <file>', 'where to write it (default: standard output)')
    .addHelpText(
      'after',
      '\nExample:\n  anp-node credential issue https://supplier.example --type Audited --claim level=2 --out audited.jwt',
    )
    .action(
      action(async (context, subject: string, { claim = [], out, ...flags }: IssueFlags) => {
        const claims = readClaims(claim)
        const issue = async (): Promise<OutputOf<'credentials.issue'>> => {
          const issued = await context.client.credentials.issue({ subject, claims, ...flags })
          if (!context.json && (out ?? '-') === '-') note(`issued ${issued.id}`)
          if (issued.warning !== undefined) note(issued.warning)
          return issued
        }
        await handOut(
          context,
          out,
          issue,
          (issued) => issued.credential,
          (issued) => `${viewText(issued)}\n`,
        )
      }),
    )
  credential
    .command('add <file>')
    .description(
      'check and keep a credential about this node; it is shown only to peers that ask for its type and issuer',
    )
    .action(
      action(async ({ client, print }, file: string) => {
        const added = await client.credentials.add({ credential: await readSecured(file) })
        if (added.unchecked !== undefined) note(`It is kept, but ${added.unchecked}.`)
        print(added, viewText)
      }),
    )
  withPageFlags(
    credential
      .command('list')
      .description('list the credentials that this node holds, and those that it issued'),
  )
    .addOption(new Option('--role <role>', 'only these').choices(['held', 'issued']))
    .action(
      action(async ({ client, print }, { role, ...flags }: PageFlags & { role?: View['role'] }) => {
        print(await readPages(flags, (page) => client.credentials.list({ ...page, role })), (page) =>
          table(page, 'There are no credentials.', ['ID', 'TYPE', 'STATE', 'UNTIL', 'PARTY'], (one) => [
            one.id,
            one.type,
            one.state,
            one.validUntil?.slice(0, 10),
            one.role === 'held' ? `from ${one.issuer}` : `to ${one.subject}`,
          ]),
        )
      }),
    )
  credential
    .command('show <id>')
    .description("show a credential; one that this node issued is signed again if the node's key has changed")
    .option('--out <file>', 'write the credential itself; - is standard output')
    .action(
      action(async (context, id: string, { out }: { out?: string }) => {
        const show = (): Promise<OutputOf<'credentials.show'>> => context.client.credentials.show({ id })
        if (out === undefined) context.print(await show(), viewText)
        else
          await handOut(
            context,
            out,
            show,
            (one) => one.credential,
            () => '',
          )
      }),
    )
  addCredentialVerify(credential)
  credential
    .command('present <id...>')
    .description('sign a presentation of held credentials, for a verifier that is not a node')
    .option('--audience <name>', 'the DID or domain of the verifier')
    .option('--nonce <text>', "the verifier's challenge")
    .option('--for <duration>', 'how long it is valid (default: 10m)', duration)
    .addOption(formatOption('(default: that of the first credential)'))
    .option('--out <file>', 'where to write it (default: standard output)')
    .action(
      action((context, ids: string[], { out, ...flags }: PresentFlags) =>
        handOut(
          context,
          out,
          () => context.client.credentials.present({ ids, ...flags }),
          (made) => made.presentation,
          () => '',
        ),
      ),
    )
  for (const [verb, description] of [
    ['revoke', 'revoke a credential that this node issued, for good'],
    ['suspend', 'suspend a credential that this node issued'],
    ['resume', 'lift a suspension'],
  ] as const) {
    credential
      .command(`${verb} <id>`)
      .description(description)
      .option('--reason <text>', 'for the audit log')
      .action(
        action(async ({ client, print }, id: string, flags: { reason?: string }) => {
          print(
            await client.credentials[verb]({ id, ...flags }),
            (one) =>
              `${one.id} is ${one.state}. ${printable(one.warning ?? 'Verifiers learn that within their trust.statusMaxAge, usually a minute.')}`,
          )
        }),
      )
  }
  credential
    .command('remove <id>')
    .description('stop holding a credential')
    .action(
      action(async ({ client, print }, id: string) => {
        print(await client.credentials.remove({ id }), (one) => `removed ${printable(one.id)}`)
      }),
    )
}
