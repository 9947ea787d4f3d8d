import { Refusal } from '../../../did/refusal.ts'
import type { Store } from './store.ts'

/** Raise this, with a migration, whenever an older node would misread what a newer one stores. */
export const FORMAT_VERSION = 1

const KEY = 'format'

/** Marks a new store with its format, and refuses one that this version cannot read. */
export async function checkFormat(store: Store): Promise<void> {
  await store.commit({ expect: [[KEY, undefined]], put: [[KEY, String(FORMAT_VERSION)]] })
  const found = await store.get(KEY)
  if (found === String(FORMAT_VERSION)) return
  throw new Refusal(
    'unsupported',
    `the store has format ${found}, and this version reads ${FORMAT_VERSION}`,
    {
      hint: 'Run the newer anp-node that wrote it. Its data was not changed.',
    },
  )
}
