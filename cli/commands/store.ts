import type { Command } from 'commander'
import { action } from '../context.ts'
import { UsageError } from '../errors.ts'
import { premisesOf } from '../premises.ts'
import { fields, note } from '../print.ts'
import { sizeText } from '../progress.ts'

export function addStore(program: Command): void {
  program
    .command('store')
    .description('move a node between level and PostgreSQL')
    .command('migrate [store]')
    .summary('move a stopped node to a postgres:// URL, or back to level')
    .description(
      'Copies a stopped node to a postgres:// URL or to "level", reads the copy back and compares it, and only then sets store.url. The old copy is kept.',
    )
    .option('--blobs <url>', 'move its files to this S3 bucket, or with "store" back to the store')
    .addHelpText(
      'after',
      '\nExamples:\n  anp-node store migrate postgres://anp@db.internal/anp\n  anp-node store migrate --blobs https://s3.example.com/bucket/node\n  anp-node store migrate level',
    )
    .action(
      action(async ({ home, print }, store: string | undefined, { blobs }: { blobs?: string }) => {
        if ((store ?? blobs) === undefined)
          throw new UsageError(
            'nothing says where to move it',
            'Give a postgres:// URL, level, or --blobs URL.',
          )
        const { migrateStore, WITH_STORE } = await import('../../node/migrate-store.ts')
        // As settings, so that both are checked as those are.
        const { settings: wanted } = await premisesOf(home, {
          store: { url: store },
          blobs: { url: blobs === WITH_STORE ? undefined : blobs },
        })
        const migrated = await migrateStore(await premisesOf(home), {
          store,
          blobs: blobs === WITH_STORE ? blobs : blobs && wanted.blobs.url,
        })
        print(migrated, ({ did, store, blobsAt, entries, digest, blobs, bytes }) =>
          fields({
            did,
            store,
            'files at': blobsAt,
            entries: digest && `${entries}, read back and equal`,
            files: blobs === 0 ? undefined : `${blobs} (${sizeText(bytes)}), read back and equal`,
          }),
        )
        for (const old of migrated.left)
          note(`The old copy is still in ${old}. Delete it once the node runs: forgetting does not reach it.`)
        if (!migrated.isSaved)
          note(`${home.settings} is read-only, so set store.url and blobs.url there yourself.`)
        for (const name of ['ANP_NODE_STORE_URL', 'ANP_NODE_BLOBS_URL'])
          if (process.env[name]) note(`${name} wins over the settings file, so see that it says the same.`)
      }),
    )
}
