import { describe, expect, test } from 'vitest'
import {
  findDroppedLimit,
  Grant,
  grantId,
  grantOperation,
  inOrder,
  requestId,
  type Wish,
} from '../../protocol/spaces/grant.ts'
import { A, B, DIGEST, LATER, NOWHERE, P, Q, SOON } from '../kernel/moves.ts'

const AUDITED = `credential:Audited@${B},level>=2`
const DOMAIN = 'domain:p.example'

const parent: Grant = {
  type: 'Grant',
  version: '1',
  issuer: A,
  audience: P,
  owner: A,
  space: DIGEST,
  name: 'projects/a',
  actions: ['read', 'delegate'],
  issuedAt: SOON,
  expiresAt: LATER,
  require: [AUDITED, DOMAIN],
  task: 't-1',
  nonce: 'one',
}
const child: Grant = { ...parent, issuer: P, audience: Q, parent: grantId(parent), nonce: 'two' }

describe('a grant', () => {
  test('reads as it was written, so its id stays', () => {
    expect(grantId(Grant.parse(child))).toBe(grantId(child))
  })

  test.each<[string, object]>([
    ['a member that may be a limit', { x_only: 'mondays' }],
    ['no expiry', { expiresAt: undefined }],
    ['no action', { actions: [] }],
    ['an unknown action', { actions: ['admin'] }],
    ['a pattern for a name', { name: 'projects/*' }],
    ['a name that is not in NFC', { name: 'cafe\u0301' }],
    ["a peer's local name for a rule", { require: ['partner'] }],
    ['a credential rule with no issuer', { require: ['credential:Audited'] }],
    ['nine rules', { require: Array.from({ length: 9 }, () => DOMAIN) }],
  ])('with %s is refused', (_, changes) => {
    expect(Grant.safeParse({ ...parent, ...changes }).success).toBe(false)
  })

  test('leaves in the lineage only its id, audience, actions and expiry', () => {
    expect(grantOperation(parent)).toEqual({
      op: 'grant',
      grant: grantId(parent),
      audience: P,
      actions: parent.actions,
      expiresAt: LATER,
    })
  })
})

describe('a grant that is passed on', () => {
  test('may add rules, and give them in any order', () => {
    expect(findDroppedLimit(parent, child)).toBeUndefined()
    expect(findDroppedLimit(parent, { ...child, require: [Q, DOMAIN, AUDITED] })).toBeUndefined()
    expect(findDroppedLimit({ ...parent, require: undefined }, child)).toBeUndefined()
  })

  test.each<[Partial<Grant>, string]>([
    [{ space: NOWHERE }, 'its space'],
    [{ name: 'projects/ab' }, 'its space'],
    [{ owner: P }, 'its space'],
    [{ task: undefined }, 'the task that it ends with'],
    [{ task: 't-2' }, 'the task that it ends with'],
    [{ require: undefined }, `the rule ${AUDITED}`],
    [{ require: [AUDITED] }, `the rule ${DOMAIN}`],
    [{ require: [AUDITED.replace('2', '1'), DOMAIN] }, `the rule ${AUDITED}`],
  ])('with %o has dropped %s', (changes, limit) => {
    expect(findDroppedLimit(parent, { ...child, ...changes })).toBe(limit)
  })
})

test('equal rights are spelled alike', () => {
  expect(inOrder(['write', 'read', 'write'])).toEqual(['read', 'write'])
})

test("a request's id changes with either party, and with all that it asks", () => {
  const wish: Wish = { name: 'projects/a', actions: ['read'], purpose: 'an audit' }
  const changes: Partial<Wish>[] = [
    {},
    { name: 'b' },
    { actions: ['write'] },
    { purpose: 'x' },
    { seconds: 1 },
  ]
  const ids = changes.map((change) => requestId(P, A, { ...wish, ...change }))
  expect(new Set([...ids, requestId(Q, A, wish), requestId(P, B, wish)]).size).toBe(7)
  expect(requestId(P, A, { ...wish, seconds: undefined })).toBe(ids[0])
})
