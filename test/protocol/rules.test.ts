import { expect, test } from 'vitest'
import { matches, readGroupRule } from '../../protocol/rules.ts'
import { refusalOf } from '../did/fixtures.ts'

test.each([
  ['anyone', 'did:key:z6Mk', true],
  ['did:web:a.example', 'did:web:a.example', true],
  ['did:web:a.example', 'did:web:a.example:bob', false],
  ['domain:a.example', 'did:web:a.example', true],
  ['domain:a.example', 'did:wba:A.EXAMPLE:bob:e1_x', true],
  ['domain:a.example', 'did:web:sub.a.example', false],
  ['domain:a.example', 'did:web:nota.example', false],
  ['domain:a.example', 'did:web:a.example.other.example', false],
  ['domain:a.example', 'did:web:other.example:a.example', false],
  ['domain:a.example', 'did:key:a.example', false],
  ['domain:a.example', 'did:web:a.example%3A8443', true],
  ['domain:a.example:8443', 'did:web:a.example%3A8443', true],
  ['domain:a.example:8443', 'did:web:a.example%3A844', false],
  ['domain:a.example:8443', 'did:web:a.example', false],
  ['domain:a.example:443', 'did:web:a.example', true],
  ['domain:a.example/team', 'did:web:a.example:team', true],
  ['domain:a.example/team', 'did:wba:a.example:team:bob:e1_x', true],
  ['domain:a.example/team', 'did:web:a.example', false],
  ['domain:a.example/team', 'did:web:a.example:teammate', false],
  ['domain:a.example/team', 'did:web:a.example:Team', false],
  ['domain:a.example/team', 'did:web:a.example:team:..:other', false],
  ['domain:a.example/team', 'did:web:a.example:team:%2E%2E:other', false],
  ['domain:a.example', 'did:web:a.example:%FF', false],
  ['domain:hub.example', 'did:wba:hub.example:tenants:bob:e1_x', false],
  ['domain:hub.example', 'did:wba:hub.example:base:tenants:bob:e1_x', false],
  ['domain:hub.example', 'did:wba:hub.example:Tenants:bob:e1_x', false],
  ['domain:hub.example', 'did:web:hub.example:%74enants:bob', false],
  ['domain:hub.example/base', 'did:wba:hub.example:base:tenants:bob:e1_x', false],
  ['domain:hub.example/tenants', 'did:wba:hub.example:tenants:bob:e1_x', true],
  ['domain:hub.example/tenants/bob', 'did:wba:hub.example:tenants:eve:e1_x', false],
])('whether %s admits %s: %s', (rule, did, admitted) => {
  expect(matches(rule, did)).toBe(admitted)
})

test.each([
  ['anyone', 'anyone'],
  ['domain:A.Example/', 'domain:a.example'],
  ['domain:A.example:8443/Team/x/', 'domain:a.example:8443/Team/x'],
  ['did:web:a.example', undefined],
  ['bob', undefined],
])('%s is stored as %s', (text, stored) => {
  expect(readGroupRule(text)).toBe(stored)
})

test.each(['', '*.a.example', 'https://a.example', 'a.example//b', 'a.example:port', 'a.example/b?c'])(
  'domain:%s is refused with an example',
  (rest) => {
    expect(refusalOf(() => readGroupRule(`domain:${rest}`))).toMatchObject({
      code: 'invalid_input',
      hint: expect.stringContaining('domain:example.com'),
    })
  },
)

test('a credential rule admits nobody by the DID alone', () => {
  expect(matches('credential:Member@did:web:a.example', 'did:web:a.example')).toBe(false)
})
