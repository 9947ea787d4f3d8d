import { hashText } from '../../did/digest.ts'
import { type EntryState, isOpen } from '../../protocol/ledger.ts'
import type { Core } from '../core/core.ts'
import { pages } from '../core/store/store.ts'
import { ACCOUNTS, COUNTS, HIRED, type Side, SUMS } from './entries.ts'
import { allUnder } from './ledger.ts'

/** The entries of one account that share a side, a currency and a state. */
export interface Sum {
  side: Side
  currency: string
  state: EntryState
  units: bigint
  count: number
}

/** Sums and counts are read from one snapshot, so they are of the same entries. */
export async function sumsOf(core: Core, peer: string): Promise<Sum[]> {
  const sums = new Map<string, Sum>()
  const snapshot = await core.store.snapshot()
  try {
    for (const index of [SUMS, COUNTS]) {
      for (const prefix of allUnder(core, index, peer)) {
        for await (const page of pages(snapshot, { prefix })) {
          for (const [key, text] of page) {
            const name = key.slice(prefix.length)
            const [side, currency, state] = name.split('/')
            const sum = sums.get(name) ?? ({ side, currency, state, units: 0n, count: 0 } as Sum)
            if (index === SUMS) sum.units += BigInt(text)
            else sum.count += Number(text)
            sums.set(name, sum)
          }
        }
      }
    }
  } finally {
    await snapshot.close()
  }
  return [...sums.values()]
}

export async function countEntries(
  core: Core,
  peer: string,
  isWanted: (state: EntryState) => boolean = () => true,
): Promise<number> {
  return (await sumsOf(core, peer)).reduce((all, { state, count }) => all + (isWanted(state) ? count : 0), 0)
}

export const hasOpenEntries = async (core: Core, peer: string): Promise<boolean> =>
  (await countEntries(core, peer, isOpen)) > 0

async function firstIn({ store, lineage }: Core, index: string, peer: string): Promise<string | undefined> {
  for (const name of lineage.namesOf(peer))
    if ((await store.get(index + hashText(name))) !== undefined) return name
  return undefined
}

/** The latest DID under which the party has an entry, if it has any. */
export const accountName = (core: Core, peer: string): Promise<string | undefined> =>
  firstIn(core, ACCOUNTS, peer)

export const hasHired = async (core: Core, peer: string): Promise<boolean> =>
  (await firstIn(core, HIRED, peer)) !== undefined

/** The core forgets a stranger's successions, and an account must not fall in two at a restart. */
export async function rememberTies(core: Core, did: string): Promise<void> {
  if (core.lineage.unstored(did).length > 0 && (await accountName(core, did)) !== undefined)
    await core.documents.remember(did)
}
