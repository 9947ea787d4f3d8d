import { existsSync } from 'node:fs'
import { type Home, writePrivateFile } from '../../../config/home.ts'
import { readTextFile } from '../../../config/text-file.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Store } from '../../core/store/store.ts'

/** Holds the key file in a store that replicas share. It is sealed there as it is in a home. */
export const KEYS_KEY = 'key-file'

/** Where the key file lies. */
export interface KeyPlace {
  /** For messages: the file, and what holds it. */
  readonly name: string
  readonly holder: string
  read(): Promise<string | undefined>
  write(text: string, before: string | undefined): Promise<void>
  /** Tells of what other replicas write. */
  watch(take: (text: string) => void): void
}

export function keyPlaceOf(home: Home, store?: Store): KeyPlace {
  if (store?.shared === undefined) {
    return {
      name: home.keys,
      holder: home.path,
      read: async () => (existsSync(home.keys) ? readTextFile(home.keys) : undefined),
      write: async (text) => writePrivateFile(home.keys, text),
      watch() {},
    }
  }
  return {
    name: "the store's key file",
    holder: 'the store',
    read: () => store.get(KEYS_KEY),
    async write(text, before) {
      if (await store.commit({ expect: [[KEYS_KEY, before]], put: [[KEYS_KEY, text]] })) return
      throw new Refusal('conflict', 'another replica has just changed the keys', { hint: 'Try again.' })
    },
    watch: (take) => store.watch(KEYS_KEY, (_key, text) => text !== undefined && take(text)),
  }
}
