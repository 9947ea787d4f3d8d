import { formatSize } from '../../config/units.ts'
import { hashText } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { attachmentFault } from '../../protocol/attachment.ts'
import type { Core } from '../core/core.ts'
import type { Work } from '../core/work.ts'
import { STRANGERS } from './attachments.ts'

/** What even an empty file takes, on the disk and in the store. */
const OVERHEAD_BYTES = 5000

export const MAKE_ROOM =
  'Make room with "anp-node task release ID" or "anp-node message remove ID", or raise the limit.'

export type Limit = 'stored' | 'peerStored' | 'strangerStored'

export function accountsOf(account: string | undefined): [key: string, limit: Limit][] {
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
  throw attachmentFault('object_too_large', message, {
    hint: "That limit is this node's. Raise it, or use a smaller file.",
  })
}

export const costOf = (sizes: number[]): number => sizes.reduce((sum, size) => sum + size + OVERHEAD_BYTES, 0)

/** Refuses what would not fit even if the accounts were empty. */
export function checkCanFit({ settings }: Core, account: string | undefined, bytes: number): void {
  for (const [, name] of accountsOf(account)) {
    const limit = settings.limits[name]
    if (bytes <= limit) continue
    const message = `the files are together larger than ${formatSize(limit)} (limits.${name})`
    throw attachmentFault('object_too_large', message, {
      hint: "That limit is this node's. Raise it, or use smaller files.",
    })
  }
}

/**
 * Reads the accounts, and gives a check of whether they have room for so many bytes more. `freed` is what they are
 * about to get back.
 */
export async function readRoom(
  core: Core,
  work: Work,
  account: string | undefined,
  freed = 0,
): Promise<(bytes: number) => void> {
  const uses: [Limit, number][] = []
  for (const [key, name] of accountsOf(account)) uses.push([name, (await work.get<number>(key)) ?? 0])
  return (bytes) => {
    checkCanFit(core, account, bytes)
    for (const [name, used] of uses) {
      const limit = core.settings.limits[name]
      if (used - freed + bytes <= limit) continue
      throw new Refusal(
        'rate_limited',
        `the stored files would take up more than ${formatSize(limit)} (limits.${name})`,
        {
          hint: `That limit is this node's. ${MAKE_ROOM}`,
          retryAfterMs: 30_000,
          waitsAlone: true,
        },
      )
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
