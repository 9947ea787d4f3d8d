// What a restore takes from the store that it replaces, so that nothing which was taken back comes into force again.
import type { Reader, Store } from '../core/store/store.ts'
import { clear, contentOf } from './content.ts'

/** What refuses, or records what is spent. Where both stores have a key, the later one counts. */
const BARS = [
  'identity/',
  'succession/',
  'document-date/',
  'credential-issued/',
  'status-list/',
  'status-index/',
  'status-count/',
  'status-seen/',
  'block/',
  'grant-bar/',
  'hub-bar/',
  'directory-bar/',
  'nonce/',
  'spending/',
]
/** What lets someone in by a secret. Only what the later store still has stands. */
const PASSES = ['token/', 'invitation/']

export async function copyRange(from: Reader, to: Store, prefix: string): Promise<void> {
  for await (const page of contentOf(from, prefix)) await to.commit({ put: page })
}

export async function carryOver(later: Reader, restored: Store): Promise<void> {
  await clear(restored, 'identity/pending')
  for (const prefix of PASSES) await clear(restored, prefix)
  for (const prefix of [...BARS, ...PASSES]) await copyRange(later, restored, prefix)
}
