import { LRUCache } from 'lru-cache'
import { encodeList, expandList, type StatusList } from '../../did/credential/index.ts'
import { hashText } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Base } from '../core/core.ts'
import { readJson } from '../core/store/store.ts'

/** What outlasts the cache and the process, of one issuer's list at one URL. */
interface Seen {
  datedMs: number
  /** Every revocation that any copy of the list has shown. */
  revoked?: string | undefined
}

// Under the issuer's first DID, so that a new root clears nothing.
export const keyOf = ({ lineage }: Base, issuer: string, url: string): string =>
  `status-seen/${hashText(`${lineage.first(issuer)} ${url}`)}`

// What was stored passed the limit of its day, and lowering that must not hide a revocation.
const expand = ({ revoked }: Seen): Promise<Uint8Array> | undefined =>
  revoked === undefined ? undefined : expandList(revoked, 2 ** 31)

/** Tells of each list in which any replica finds more revocations. */
export function watchRevoked({ store }: Base, tell: (key: string) => void): void {
  const last = new LRUCache<string, string>({ max: 10_000 })
  store.watch('status-seen/', (key, text) => {
    const revoked = hashText((JSON.parse(text ?? '{}') as Seen).revoked ?? '')
    if (last.get(key) !== revoked) tell(key)
    last.set(key, revoked)
  })
}

export async function recallRevoked(
  base: Base,
  issuer: string,
  url: string,
): Promise<Uint8Array | undefined> {
  const seen = await readJson<Seen>(base.store, keyOf(base, issuer, url))
  return seen && expand(seen)
}

/** Refuses a list older than one already seen. Returns all revocations so far, if it is a list of those. */
export function noteList(
  base: Base,
  url: string,
  list: StatusList,
  bits: Uint8Array,
): Promise<Uint8Array | undefined> {
  const { datedMs, purposes, credential } = list
  const key = keyOf(base, credential.issuer, url)
  return base.transact(async (work) => {
    const seen = await work.get<Seen>(key)
    if (datedMs < (seen?.datedMs ?? 0)) throw new Refusal('stale', 'it is older than one already seen')
    const before = seen && (await expand(seen))
    const revoked = purposes.includes('revocation') ? union(bits, before) : before
    const isSame = revoked === undefined || (before !== undefined && Buffer.compare(revoked, before) === 0)
    if (!isSame || datedMs !== seen?.datedMs)
      work.put(key, { datedMs, revoked: isSame ? seen?.revoked : encodeList(revoked) } satisfies Seen)
    return revoked
  })
}

function union(bits: Uint8Array, earlier: Uint8Array | undefined): Uint8Array {
  if (earlier === undefined || Buffer.compare(bits, earlier) === 0) return bits
  const all = new Uint8Array(Math.max(bits.length, earlier.length))
  for (let at = 0; at < all.length; at++) all[at] = (bits[at] ?? 0) | (earlier[at] ?? 0)
  return all
}
