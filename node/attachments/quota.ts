import { formatSize } from '../../config/units.ts'
import { hashText } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { attachmentFault } from '../../protocol/attachment.ts'
import type { Core } from '../core/core.ts'
import type { Work } from '../core/work.ts'
import { STRANGERS } from './attachments.ts'

/** What even an empty file takes, on the disk and in the store. */
const OVERHEAD_BYTES = 5000

type Limit = 'stored' | 'peerStored' | 'strangerStored'

function accountsOf(account: string | undefined): [key: string, limit: Limit][] {
  const all: [string, Limit] = ['attachment-usage/all', 'stored']
  if (account === undefined) return [all]
  return [
    [`attachment-usage/${hashText(account)}`, account === STRANGERS ? 'strangerStored' : 'peerStored'],
    all,
  ]
}

export function checkSize({ settings }: Core, size: number): void {
  if (size <= settings.attachments.size) return
  const message = `a file is larger than ${formatSize(settings.attachments.size)} (attachments.size)`
  throw attachmentFault('object_too_large', message, { hint: 'Send a smaller file, or raise the limit.' })
}

export const costOf = (sizes: number[]): number => sizes.reduce((sum, size) => sum + size + OVERHEAD_BYTES, 0)

/** Reads the accounts, and gives a check of whether they have room for so many bytes more. */
export async function readRoom(
  { settings }: Core,
  work: Work,
  account: string | undefined,
): Promise<(bytes: number) => void> {
  const uses: [Limit, number][] = []
  for (const [key, name] of accountsOf(account)) uses.push([name, (await work.get<number>(key)) ?? 0])
  return (bytes) => {
    for (const [name, used] of uses) {
      const limit = settings.limits[name]
      if (used + bytes <= limit) continue
      const what = `${formatSize(limit)} (limits.${name})`
      if (bytes > limit) {
        const hint = 'Send less at once, or raise the limit.'
        throw attachmentFault('object_too_large', `the files are together larger than ${what}`, { hint })
      }
      throw new Refusal('rate_limited', `with these, the node would hold more files than ${what}`, {
        hint: 'Wait for tasks and messages to be pruned, or raise the limit.',
        retryAfterMs: 30_000,
      })
    }
  }
}

/** It reads what it writes, unlike a counter, so that requests which come together cannot each take the last room. */
export async function charge(work: Work, account: string | undefined, bytes: number): Promise<void> {
  for (const [key] of accountsOf(account)) {
    const used = ((await work.get<number>(key)) ?? 0) + bytes
    if (used > 0) work.put(key, used)
    else work.delete(key)
  }
}
