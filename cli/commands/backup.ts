import { createReadStream, statSync } from 'node:fs'
import { resolve } from 'node:path'
import { text } from 'node:stream/consumers'
import type { Command } from 'commander'
import { open } from '../../client/http.ts'
import { readPassphrase, readPassphraseFile } from '../../config/passphrase.ts'
import type { Summary } from '../../node/backup/index.ts'
import { advise } from '../advice.ts'
import { action, connect, readRun } from '../context.ts'
import { CliError, UsageError } from '../errors.ts'
import { secretNotice } from '../node-flags.ts'
import { writeWhole } from '../out-file.ts'
import { premisesOf } from '../premises.ts'
import { fields, note } from '../print.ts'
import { sizeText } from '../progress.ts'

interface Flags {
  passphraseFile?: string
}

const AGE = 'age-encryption.org/'
const FILE_FLAG = [
  '--passphrase-file <file>',
  "the backup's passphrase (default: ANP_NODE_PASSPHRASE, or its _FILE)",
] as const

function passphraseOf({ passphraseFile }: Flags): string {
  const passphrase =
    passphraseFile === undefined ? readPassphrase(process.env) : readPassphraseFile(passphraseFile)
  if (passphrase !== undefined) return passphrase
  throw new UsageError(
    'a backup is encrypted, and no passphrase is given',
    'Put one in a file and give --passphrase-file, or set ANP_NODE_PASSPHRASE.',
  )
}

const summaryFields = ({
  did,
  createdAt,
  entries,
  blobs,
  bytes,
}: Summary): Record<string, string | number> => ({
  did,
  made: createdAt,
  entries,
  files: blobs === 0 ? 0 : `${blobs} (${sizeText(bytes)})`,
})

/** A slip of the arguments would put the backup in place of its own passphrase. */
async function spareOthers(path: string): Promise<void> {
  const stats = statSync(path, { throwIfNoEntry: false })
  if (!stats?.isFile() || stats.size === 0) return
  if ((await text(createReadStream(path, { end: AGE.length - 1 }))) === AGE) return
  throw new CliError('conflict', `${path} is no backup, and would be overwritten`, 'Name another file.')
}

function warnOfDamage({ damagedBlobs }: { damagedBlobs: number }): void {
  if (damagedBlobs > 0)
    note(
      `${damagedBlobs} artifacts in it do not match their digests, and were so when it was made. Add those again.`,
    )
}

export function addBackup(program: Command): void {
  const backup = program
    .command('backup')
    .argument('<file>')
    .summary('write an encrypted backup, while the node runs or not')
    .description(
      "Writes the node's keys, settings, store and files to one encrypted file. That and its passphrase are all that a restore needs.",
    )
    .option(...FILE_FLAG)
    .action(
      action(async ({ home, print }, file: string, flags: Flags) => {
        const passphrases = { backup: passphraseOf(flags), node: readPassphrase(process.env) }
        await spareOthers(file)
        const summary = await writeWhole(file, async (write) => {
          if (readRun(home) === undefined && !process.env.ANP_API_URL) {
            const { backUpStopped } = await import('../../node/back-up.ts')
            return backUpStopped(await premisesOf(home), passphrases, write)
          }
          const { decodeFrames, writeBackup } = await import('../../node/backup/index.ts')
          const response = await open(connect(home), { method: 'GET', path: '/v1/backup' })
          return writeBackup(decodeFrames(response), passphrases, write).catch((error: unknown) => {
            if (!response.errored) throw error
            throw new CliError(
              'interrupted',
              'the node broke the backup off, and no file was written',
              'Its log says why. Try again.',
            )
          })
        })
        print({ file: resolve(file), ...summary }, (all) => fields({ file: all.file, ...summaryFields(all) }))
      }),
    )
  backup
    .command('verify <file>')
    .description('read a backup to its end, and check all of it; it needs no node')
    .option(...FILE_FLAG)
    .action(
      action(async ({ print }, file: string, flags: Flags) => {
        const { readBackup } = await import('../../node/backup/index.ts')
        const { summary } = await readBackup(file, passphraseOf({ ...backup.opts<Flags>(), ...flags }))
        warnOfDamage(summary)
        print({ valid: true, ...summary }, (all) => `${fields(summaryFields(all))}\nvalid`)
      }),
    )
}

export function addRestore(program: Command): void {
  program
    .command('restore')
    .argument('<file>')
    .summary('put a backup in place of a stopped node, or in a new home')
    .description(
      'Restores a backup. What the home that it replaces had revoked or forgotten stays so, and what it held is kept in its backups folder. Tasks that were open fail as interrupted. In a new home, grants and status lists wait for "restore confirm".',
    )
    .option(...FILE_FLAG)
    .option('--store <url>', 'restore into this PostgreSQL database')
    .action(
      action(async ({ home, print }, file: string, flags: Flags & { store?: string }) => {
        const { env } = process
        const order = { file, passphrase: passphraseOf(flags), nodePassphrase: readPassphrase(env), env }
        const settings = { store: { url: flags.store } }
        const { restore } = await import('../../node/restore.ts')
        const restored = await restore(await premisesOf(home, settings), { ...order, settings })
        const { interrupted, revoked, forgotten, replaced, secretPath, suspended } = restored
        print(restored, (all) =>
          fields({
            ...summaryFields(all),
            'tasks interrupted': interrupted,
            'grants still revoked': revoked,
            'records still forgotten': forgotten,
            replaced,
          }),
        )
        warnOfDamage(restored)
        if (secretPath !== undefined) note(secretNotice(secretPath))
        note(
          advise(
            suspended
              ? `Nothing here knows what was revoked or forgotten after ${restored.createdAt}, so grants and status lists are suspended. Unless this is a drill, see that the old node has stopped, start this one, repeat those revocations (of tokens too) and erasures, then run "anp-node restore confirm".`
              : 'Start it with "anp-node start".',
          ),
        )
      }),
    )
    .command('confirm')
    .description('put the grants and status lists of a restored node back in force')
    .action(
      action(async ({ client, print }) =>
        print(await client.restore.confirm(), ({ confirmed }) =>
          confirmed ? 'grants and status lists are in force' : 'nothing was suspended',
        ),
      ),
    )
}
