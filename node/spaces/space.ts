import { createHmac } from 'node:crypto'
import { hashText } from '../../did/digest.ts'
import { toBase64url } from '../../did/encoding.ts'
import { canonicalize } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { coversSpace, SpaceName } from '../../protocol/spaces/name.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import { memoize } from '../core/memo.ts'
import { sortable } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'

export const DEFAULT_SPACE = 'default'

export { SpaceName }

/** The member by which every operation names its space. */
export const InSpace = SpaceName.prefault(DEFAULT_SPACE)

/** A space as this node knows it. It may have no commit yet. */
export interface Space {
  name: string
  /** Stands for the name in the store's keys. */
  sid: string
}

export const spaceNamed: (name: string) => Space = memoize((name) => ({
  name,
  sid: hashText(name).slice(0, 16),
}))

/** What is local to a space, and so not in its lineage. */
export interface SpaceRow {
  name: string
  createdAt: number
  /** Keys the fingerprints of its contents, so that one who lacks it cannot test a guess. */
  secret: string
  /** The secrets of its former writers, under which what they forgot is fingerprinted. */
  inherited?: string[] | undefined
  retain?: { recordsMs?: number | undefined; historyMs?: number | undefined } | undefined
}

export function newRow({ random }: Core, { now }: Work, { name }: Space): SpaceRow {
  return { name, createdAt: now, secret: toBase64url(random(32)) }
}

export function fingerprint(secret: string, purpose: string, value: unknown): string {
  return createHmac('sha256', secret)
    .update(canonicalize([purpose, value]))
    .digest('base64url')
}

export function mayUse(principal: Principal, name: string): boolean {
  if (principal.scope !== 'agent') return principal.scope === 'admin'
  const { spaces = [] } = principal
  return (spaces.length === 0 ? [DEFAULT_SPACE] : spaces).some((one) => coversSpace(one, name))
}

export function authorize(principal: Principal, name: string): Space {
  if (mayUse(principal, name)) return spaceNamed(name)
  throw new Refusal('forbidden', `this token may not use the space ${name}`, {
    hint:
      principal.scope === 'attempt'
        ? 'A handler uses what its task was given: add --from "$ANP_CALLER" to read, and --to to write.'
        : `Name one of the token's spaces: ${('spaces' in principal && principal.spaces?.join(', ')) || DEFAULT_SPACE}. They are set with "token create --space".`,
  })
}

/** A digest as part of a key. */
export const bare = (digest: string): string => digest.slice(-43)

let lastHashed = { key: '', hash: hashText('').slice(0, 27) }

/** One change asks for the same key's many times over. */
export function hashKey(key: string): string {
  if (key !== lastHashed.key) lastHashed = { key, hash: hashText(key).slice(0, 27) }
  return lastHashed.hash
}

export const stateKey = ({ sid }: Space): string => `space-state/${sid}`
export const commitPrefix = ({ sid }: Space): string => `commit/${sid}/`
export const commitKey = (space: Space, seq: number): string => commitPrefix(space) + sortable(seq)

export const HEAD_PREFIX = 'record/'
export const headPrefix = ({ sid }: Space): string => `${HEAD_PREFIX}${sid}/`
export const headKey = (space: Space, key: string): string => headPrefix(space) + hashKey(key)

/** All that a space holds of any content lies under this, each record's in one range, which forgetting purges. */
export const contentPrefix = ({ sid }: Space, key?: string): string =>
  `record-content/${sid}/${key === undefined ? '' : `${hashKey(key)}/`}`
export const revisionKey = (space: Space, key: string, revision: number): string =>
  `${contentPrefix(space, key)}r${sortable(revision)}`
/** Candidates in review, and what is derived from a content, lie among the revisions. */
export const isRevisionKey = (storeKey: string): boolean => /^[^/]+\/[^/]+\/[^/]+\/r\d{16}$/.test(storeKey)
export const candidateKey = (space: Space, key: string, review: string): string =>
  `${contentPrefix(space, key)}c${review}`
/** What the checks of a candidate found, which may quote it. */
export const findingsKey = (space: Space, key: string, review: string): string =>
  `${contentPrefix(space, key)}f${review}`

/** Live records in the order of their last change. Each value is the record's key. */
export const ORDER_PREFIX = 'record-order/'
export const orderPrefix = ({ sid }: Space): string => `${ORDER_PREFIX}${sid}/`
export const orderKey = (space: Space, seq: number, key: string): string =>
  `${orderPrefix(space)}${sortable(seq)}/${hashKey(key)}`

export const supersededKey = ({ sid }: Space, key: string): string =>
  `record-superseded/${sid}/${hashKey(key)}`
