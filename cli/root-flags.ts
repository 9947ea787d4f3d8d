import { resolve } from 'node:path'
import { type Command, Option } from 'commander'
import type { OutputOf } from '../client/calls.ts'
import { readPassphrase } from '../config/passphrase.ts'
import type { OfflineRoot } from '../node/identity/keys/ceremony.ts'
import { advise } from './advice.ts'
import type { Context } from './context.ts'
import { CliError, toProblem } from './errors.ts'
import { writeWhole } from './out-file.ts'
import { fields, note, printable, toJsonText } from './print.ts'

type Changed = OutputOf<'keys.rotate'>

export interface RootFlags {
  rootFile?: string
  request?: string
}

/** For the commands whose change the root must sign. */
export function withRootFlags(command: Command): Command {
  return command
    .option(
      '--root-file <file>',
      'with an offline root: the file that "key offline" wrote; the node never sees it',
    )
    .addOption(
      new Option(
        '--request <file>',
        'with an offline root: write a request for "key sign" on another machine',
      ).conflicts('rootFile'),
    )
}

export async function openRoot(path: string): Promise<OfflineRoot> {
  const { openRootFile } = await import('../node/identity/keys/ceremony.ts')
  return openRootFile(path, readPassphrase(process.env)).catch((error: unknown) => {
    const { code, message } = toProblem(error)
    if (code !== 'invalid_input') throw error
    throw new CliError(code, message, 'Give the file that "key offline" wrote, or an unchanged copy of it.')
  })
}

function changedText({ did, previousDid, url, keyId, rootKey, graceUntil, deactivated }: Changed): string {
  if (deactivated) return `${did} is deactivated. Keep the node running while peers should learn that.`
  return fields({
    did,
    'earlier did': previousDid,
    url,
    'signing key': keyId.slice(keyId.indexOf('#')),
    'root key': rootKey,
    'retired key stands until': graceUntil,
  })
}

export async function printChanged({ client, print }: Context, changed: Changed): Promise<void> {
  print(changed, changedText)
  if (changed.warning !== undefined) note(changed.warning)
  if (changed.deactivated || (await client.credentials.list({ role: 'issued', limit: 1 })).items.length === 0)
    return
  const when =
    changed.graceUntil === undefined ? 'no longer verify' : `verify only until ${changed.graceUntil}`
  note(
    advise(
      `Credentials issued before this ${when}. Holders that are nodes fetch new ones by themselves; for others, run "anp-node credential show ID --out FILE".`,
    ),
  )
}

/** Makes a change of identity, with the root wherever that is, and prints how it ended. */
export async function change(
  context: Context,
  { rootFile, request: requestFile }: RootFlags,
  begin: () => Promise<Changed>,
): Promise<void> {
  const { client, print } = context
  const isOffline = (await client.keys.list()).items.some(
    ({ role, place }) => role === 'root' && place === 'offline',
  )
  if (isOffline !== ((rootFile ?? requestFile) !== undefined)) {
    throw isOffline
      ? new CliError(
          'conflict',
          'the root is offline and must sign this, so nothing has changed',
          'Add --root-file FILE, or --request FILE to have it signed on another machine.',
        )
      : new CliError(
          'conflict',
          'the root is not offline, so nothing has changed',
          'Leave out --root-file and --request.',
        )
  }
  if (requestFile === undefined) {
    const root = rootFile === undefined ? undefined : await openRoot(rootFile)
    const begun = await begin()
    const answer = begun.request && (await root?.sign(begun.request))
    return printChanged(context, answer === undefined ? begun : await client.keys.apply({ answer }))
  }
  const begun = await writeWhole(requestFile, async (write) => {
    const made = await begin()
    if (made.request !== undefined) await write(`${toJsonText(made.request, 2)}\n`)
    return made
  })
  if (begun.request === undefined) return printChanged(context, begun)
  print({ ...begun, file: resolve(requestFile) }, () =>
    [
      `Nothing has changed yet. Where the root is, run: anp-node key sign ${printable(requestFile)} --root-file FILE --out signed.json`,
      advise('Then run "anp-node key apply signed.json" here.'),
    ].join('\n'),
  )
}
