import { formatSize } from '../../config/units.ts'
import { pages } from '../core/store/store.ts'
import type { Finding } from '../identity/index.ts'
import { STRANGERS } from './attachments.ts'
import type { Files } from './files.ts'
import { accountsOf, costOf, MAKE_ROOM } from './quota.ts'
import { ROW_PREFIX, type Row } from './rows.ts'

const NEARLY_FULL = 0.8

const PURPOSES: Record<string, string> = {
  task: 'came with tasks',
  message: 'came with messages',
  'artifact-deposit': 'of artifacts on their way',
  'artifact-loan': 'of artifacts on their way',
}

function purposeOf({ from, holds }: Row): string {
  if (from !== undefined) return PURPOSES[from.holder.split('/')[0] ?? ''] ?? 'from peers'
  return holds === 0 ? 'of uploads that nothing names' : "of this node's, for tasks and messages"
}

const mebibytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)}MiB`

/** What the doctor says of the quotas that attachments have nearly filled. */
export async function examineQuotas({ core, peers }: Files): Promise<Finding[]> {
  // The node as a whole has no account's name.
  const stored = new Map<string | undefined, Map<string, number>>()
  for await (const page of pages(core.store, { prefix: ROW_PREFIX })) {
    for (const [, text] of page) {
      const row = JSON.parse(text) as Row
      if (row.state === 'failed') continue
      for (const account of new Set([undefined, row.account])) {
        const parts = stored.get(account) ?? new Map<string, number>()
        stored.set(account, parts.set(purposeOf(row), (parts.get(purposeOf(row)) ?? 0) + costOf([row.size])))
      }
    }
  }
  return [...stored].flatMap(([account, parts]): Finding[] => {
    const name = accountsOf(account)[0]?.[1] ?? 'stored'
    const limit = core.settings.limits[name]
    const used = [...parts.values()].reduce((sum, bytes) => sum + bytes)
    if (used < limit * NEARLY_FULL) return []
    const whose =
      account === undefined
        ? 'all files'
        : `the files of ${account === STRANGERS ? account : (peers.nameOf(account) ?? account)}`
    const what = [...parts].map(([purpose, bytes]) => `${mebibytes(bytes)} ${purpose}`).join('; ')
    const message = `${whose} take up ${mebibytes(used)} of ${formatSize(limit)} (limits.${name}): ${what}`
    return [{ name: 'attachments', status: 'warn', message, hint: MAKE_ROOM }]
  })
}
