import { hash } from 'node:crypto'
import { expect, test } from 'vitest'
import { type JsonObject, parseJson } from '../../did/json.ts'
import {
  type Condition,
  type CredentialRule,
  describeAsk,
  formatCredentialRule,
  meets,
  parseCredentialRule,
} from '../../protocol/credential-rule.ts'

const conditionOf = (text: string) => parseCredentialRule(`credential:T@i,${text}`).conditions[0] as Condition

test('a rule has a type, an issuer, conditions and a word on status, with spaces where people put them', () => {
  expect(
    parseCredentialRule(
      'credential:Supplier@https://a.test:8443 , tier >= 2, allow-no-status ,city= São Paulo ',
    ),
  ).toEqual({
    type: 'Supplier',
    issuer: 'https://a.test:8443',
    conditions: [
      { claim: 'tier', is: '>=', value: '2' },
      { claim: 'city', is: '=', value: 'São Paulo' },
    ],
    allowsNoStatus: true,
  })
})

test('any rule reads back as it was written', () => {
  let draws = 0
  const below = (bound: number) => hash('sha256', `rules ${draws++}`, 'buffer').readUInt32BE() % bound
  const pick = <T>(all: readonly T[]) => all[below(all.length)] as T
  const pieces = [...',"\\=<>! @:\n\té😀a1.-'.matchAll(/./gsu)].map(([one]) => one).concat('allow-no-status')
  const condition = (): Condition => {
    const is = pick(['=', '!=', '>=', '<=', '>', '<'] as const)
    const text = Array.from({ length: below(6) }, () => pick(pieces)).join('')
    return {
      claim: pick(['tier', 'a.b', 'größe', '__proto__', 'allow-no-status', 'https://a.test/v#x']),
      is,
      value: is === '=' || is === '!=' ? text : String((below(2000) - 1000) / 8),
    }
  }
  for (let round = 0; round < 2000; round++) {
    const rule: CredentialRule = {
      type: pick(['A', 'Audited_Supplier-2', 'https://a.test/types#B']),
      issuer: pick(['did:web:a.test%3A8443:x', 'set:auditors']),
      conditions: Array.from({ length: below(5) }, condition),
      allowsNoStatus: below(2) === 0,
    }
    expect(parseCredentialRule(formatCredentialRule(rule))).toEqual(rule)
  }
})

test.each([
  ['credential:Supplier', 'it must name a type and, after @, an issuer'],
  ['credential:Supplier@', 'it must name a type and, after @, an issuer'],
  ['credential:@i', 'its type must be a name'],
  ['credential:Audited Supplier@i', 'its type must be a name'],
  ['credential:T@i tier=1', '"tier=1" cannot be read'],
  ['credential:T@i,', '"," cannot be read'],
  ['credential:T@i,tier', '",tier" cannot be read'],
  ['credential:T@i,tier=', 'cannot be read'],
  ['credential:T@i,tier= ', 'cannot be read'],
  ['credential:T@i,tier==1', 'cannot be read'],
  ['credential:T@i,tier=>1', 'cannot be read'],
  ['credential:T@i,tier= >1', 'cannot be read'],
  ['credential:T@i,the tier=1', 'cannot be read'],
  ['credential:T@i,name="open', 'cannot be read'],
  ['credential:T@i,name="\\x"', 'cannot be read'],
  ['credential:T@i,allow-no-statuses', 'cannot be read'],
  ['credential:T@i,tier>=gold', '>= needs a number'],
  ['credential:T@i,tier<1e3', '< needs a number'],
  [`credential:T@i${',a=1'.repeat(17)}`, 'it has over 16 conditions'],
])('%s is refused: %s', (text, reason) => {
  expect(() => parseCredentialRule(text)).toThrow(
    expect.objectContaining({
      code: 'invalid_input',
      message: expect.stringContaining(reason),
      hint: expect.stringContaining('credential:Type@ISSUER'),
    }),
  )
})

test('a rule made of spaces is refused at once, since an agent may write one', () => {
  const before = process.cpuUsage()
  for (const start of [',', ',a', ',a=', ',a=b'])
    expect(() => parseCredentialRule(`credential:T@i${start}${' '.repeat(2000)}"`)).toThrow('cannot be read')
  expect(process.cpuUsage(before).user).toBeLessThan(300_000)
})

const CLAIMS = {
  tier: 2,
  written: '10',
  share: 2 / 3,
  turnover: 2e15,
  grade: 'gold',
  audited: true,
  none: null,
  regions: ['EU', 'US'],
  scores: [3, 7],
  mixed: ['EU', {}],
  empty: [],
  address: { country: 'DE' },
  'a.b': 'flat',
}

test.each([
  ['tier=2', true],
  ['tier=2.0', true],
  ['tier!=2.0', false],
  ['tier>=2', true],
  ['tier>2', false],
  ['tier<=2', true],
  ['tier<2', false],
  ['written>9', true],
  ['written=10.0', false],
  ['share>=0.5', true],
  ['turnover>1000', true],
  ['grade=gold', true],
  ['grade=Gold', false],
  ['grade!=silver', true],
  ['grade>0', false],
  ['grade<=0', false],
  ['audited=true', true],
  ['audited>0', false],
  ['none=null', false],
  ['none!=x', false],
  ['missing=undefined', false],
  ['missing!=x', false],
  ['missing<1', false],
  ['regions=US', true],
  ['regions!=US', false],
  ['regions!=CN', true],
  ['regions.0=EU', false],
  ['regions.length=2', false],
  ['scores>2', true],
  ['scores>5', false],
  ['mixed=EU', true],
  ['mixed!=CN', false],
  ['empty!=x', false],
  ['empty>0', false],
  ['address.country=DE', true],
  ['address.city!=Bonn', false],
  ['address!=x', false],
  ['a.b=flat', true],
  ['grade.length=4', false],
  ['constructor!=x', false],
  ['constructor.name=Object', false],
  ['__proto__!=x', false],
])('%s is %s', (text, holds) => {
  expect(meets(CLAIMS, conditionOf(text))).toBe(holds)
})

test('a claim named __proto__ is a claim like any other, and lends nothing to the rest', () => {
  const claims = JSON.parse('{"__proto__":{"tier":9}}') as JsonObject
  for (const read of [claims, parseJson(JSON.stringify(claims)) as JsonObject]) {
    expect(meets(read, conditionOf('__proto__.tier=9'))).toBe(true)
    expect(meets(read, conditionOf('tier=9'))).toBe(false)
  }
})

test.each([
  [[], 'an empty set of issuers'],
  [['a', 'b'], 'a or b'],
  [['a', 'b', 'c', 'd', 'e'], 'a or b or c or 2 others'],
])('an ask of the issuers %j names %s', (issuers, from) => {
  expect(describeAsk({ type: 'T', issuers, conditions: [conditionOf('tier>=2')] })).toBe(
    `a credential of type T with tier>=2 from ${from}`,
  )
})
