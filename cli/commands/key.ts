import { existsSync, realpathSync } from 'node:fs'
import { dirname, resolve, sep } from 'node:path'
import { type Command, InvalidArgumentError, Option } from 'commander'
import type { InputOf } from '../../client/calls.ts'
import { parseDuration } from '../../config/units.ts'
import { readJsonFile } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { CliError, UsageError } from '../errors.ts'
import { writeWhole } from '../out-file.ts'
import { note, printable, table, toJsonText } from '../print.ts'
import { change, openRoot, printChanged, type RootFlags, withRootFlags } from '../root-flags.ts'

function grace(text: string): string {
  if (text === '0') return '0s'
  if (parseDuration(text) !== undefined) return text
  throw new InvalidArgumentError('Write a duration such as 1h or 7d, or 0.')
}

export function addKey(program: Command): void {
  const key = program.command('key').description("list and rotate the node's keys, and take its root offline")
  key
    .command('list')
    .description('list the keys, present and past')
    .action(
      action(async ({ client, print }) => {
        print(await client.keys.list(), (page) =>
          table(
            page,
            '',
            ['ROLE', 'STATE', 'PUBLIC KEY', 'WHERE'],
            ({ role, state, publicKey, place, retiredAt, graceUntil }) => [
              role,
              state,
              publicKey,
              place ??
                (graceUntil === undefined ? `retired ${retiredAt}` : `in the document until ${graceUntil}`),
            ],
          ),
        )
      }),
    )
  withRootFlags(
    key
      .command('rotate')
      .summary('replace the signing key, or the root')
      .description(
        'Replaces the signing key under the same DID. Tasks go on, old receipts still verify, and holders fetch their credentials under the new key.',
      )
      .option(
        '--compromised',
        'the key may be stolen: it leaves the document at once, and known peers are told',
      )
      .addOption(
        new Option(
          '--grace <duration>',
          'how long credentials signed by the old key still count (default: keys.grace)',
        )
          .argParser(grace)
          .conflicts(['compromised', 'root']),
      )
      .option(
        '--root',
        'replace the root, which makes a new did:wba that peers follow; add --compromised to replace both',
      )
      .option('--signer <uri>', 'the new signing key, as a pkcs11: or vault: URI, or "local"')
      .option('--root-signer <uri>', 'with --root, the same for the new root'),
  ).action(
    action(async (context, { rootFile, request, ...flags }: RootFlags & InputOf<'keys.rotate'>) => {
      if (flags.rootSigner !== undefined && !flags.root) {
        throw new UsageError('--root-signer is for a new root', 'Add --root, which changes a did:wba.')
      }
      await change(context, { rootFile, request }, () => {
        if (flags.root && flags.rootSigner === undefined && (rootFile ?? request) !== undefined) {
          note('The new root will be in the home. Take it offline again, into a new file.')
        }
        return context.client.keys.rotate(flags)
      })
    }),
  )
  key
    .command('offline')
    .summary('move the root out of the home, into a file')
    .description(
      "Writes the root to a file, sealed under the home's passphrase or secret, and erases it from the home. Every later rotation needs that file, and nothing can replace it: keep two copies.",
    )
    .requiredOption('--out <file>', 'a new file, outside the home')
    .action(action((context, { out }: { out: string }) => takeOffline(context, out)))
  key
    .command('sign <request>')
    .description('sign a request with an offline root; this needs no node and no network')
    .requiredOption('--root-file <file>', 'the file that "key offline" wrote')
    .requiredOption('--out <file>', 'where to write the answer, for "key apply"')
    .action(action(sign))
  key
    .command('apply <file>')
    .description('finish a change with the file that "key sign" wrote')
    .action(
      action(async (context, file: string) => {
        const answer = (await readJsonFile(file, 'the signed file')) as InputOf<'keys.apply'>['answer']
        if (answer?.type !== 'KeyAnswer')
          throw new CliError(
            'invalid_input',
            `${file} is not a signed answer`,
            'Give the file that key sign wrote with --out.',
          )
        await printChanged(context, await context.client.keys.apply({ answer }))
      }),
    )
  withRootFlags(
    key
      .command('deactivate')
      .summary('end the DID for good')
      .description(
        'Ends the DID for good: peers refuse it, the credentials that it issued lapse, and its open tasks fail. To go on under a new root, use "key rotate --root".',
      )
      .option('--yes', 'confirm it'),
  ).action(
    action(async (context, flags: RootFlags & { yes?: boolean }) => {
      const { did } = await context.client.node.status()
      if (!flags.yes) throw new UsageError(`this would end ${did} for good`, 'Add --yes if you mean that.')
      await change(context, flags, () => context.client.keys.deactivate({ did }))
    }),
  )
}

async function takeOffline({ client, print, home }: Context, out: string): Promise<void> {
  // What is there may be the only copy of another root.
  if (existsSync(out)) throw new CliError('conflict', `${out} already exists`, 'Name a new file.')
  const real = (path: string): string => (existsSync(path) ? realpathSync(path) : path) + sep
  if (real(dirname(resolve(out))).startsWith(real(home.path))) {
    throw new UsageError(`${out} is inside the home`, 'Name a file elsewhere, such as on a removable drive.')
  }
  const { root } = await writeWhole(out, async (write) => {
    const file = await client.keys.exportRoot()
    await write(`${toJsonText(file, 2)}\n`)
    return file
  })
  const { rootKey } = await client.keys.dropRoot({ publicKey: root.publicKey })
  print(
    { rootKey, file: resolve(out) },
    () =>
      `The root is now only in ${printable(out)}. Keep two copies away from this machine, and the home's passphrase or secret, which opens them.`,
  )
}

async function sign(
  { print }: Context,
  file: string,
  { rootFile, out }: { rootFile: string; out: string },
): Promise<void> {
  const { describeDraft, readRequest } = await import('../../node/identity/keys/ceremony.ts')
  const request = readRequest(await readJsonFile(file, 'the request'), file)
  const answer = await (await openRoot(rootFile)).sign(request)
  await writeWhole(out, (write) => write(`${toJsonText(answer, 2)}\n`))
  const signed = request.drafts.map(describeDraft)
  print({ signed, file: resolve(out) }, () =>
    [
      'Check that this is what you asked for, before the file leaves here:',
      ...signed.map(printable),
      `wrote ${printable(out)}`,
    ].join('\n'),
  )
}
