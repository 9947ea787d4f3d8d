import { readdirSync, readFileSync, statSync } from 'node:fs'
import { resolve } from 'node:path'
import { describe, expect, test } from 'vitest'
import { locateHome } from '../../config/home.ts'
import { loadSettings, saveSettings } from '../../config/load.ts'
import { SETTING_NAMES, variableOf } from '../../config/settings.ts'
import { ENCODINGS, errorOf, homeWith } from './fixtures.ts'

const load = (file?: string | Uint8Array, env: NodeJS.ProcessEnv = {}) =>
  loadSettings(homeWith(file), {}, env)

describe('loadSettings', () => {
  test.each([undefined, '', '\n\n', '# nothing yet\n', '---\n', 'name:\nlimits:\n'])(
    '%j gives the defaults',
    (file) => {
      expect(load(file)).toMatchObject({
        name: 'anp-node',
        documentProof: 'base64url',
        api: { port: 7401 },
        network: { allow: [] },
        limits: { envelope: 2 ** 20, depth: 64, proofAge: 300_000, clockAhead: 60_000 },
      })
    },
  )

  test('flags win over the environment, and that over the file, setting by setting', () => {
    const home = homeWith('name: file\nlimits:\n  depth: 20\n  rate: 20\n  peerRate: 20\n')
    const env = { ANP_NODE_LIMITS_DEPTH: '30', ANP_NODE_LIMITS_RATE: '30', ANP_NODE_NAME: '' }

    expect(loadSettings(home, { name: undefined, limits: { depth: 40 } }, env)).toMatchObject({
      name: 'file',
      limits: { depth: 40, rate: 30, peerRate: 20, proofAge: 300_000 },
    })
  })

  test('each setting has a variable of its own, and other variables are left alone', () => {
    expect(variableOf('limits.proofAge')).toBe('ANP_NODE_LIMITS_PROOF_AGE')
    expect(new Set(SETTING_NAMES.map(variableOf)).size).toBe(SETTING_NAMES.length)
    expect(load('', { ANP_NODE_HOME: 'h', ANP_NODE_PASSPHRASE: 'p', ANP_TOKEN: 't' })).toEqual(load())
  })

  test('a list is read from the file or from one variable', () => {
    const allow = ['10.0.0.0/8', '::1', 'a.example']

    expect(load(`network:\n  allow: ${JSON.stringify(allow)}`).network.allow).toEqual(allow)
    expect(load('', { ANP_NODE_NETWORK_ALLOW: '10.0.0.0/8, ::1 a.example' }).network.allow).toEqual(allow)
  })

  test.each([
    ['nmae: a', 'nmae', 'name'],
    ['limits:\n  proofage: 5s', 'limits.proofage', 'limits.proofAge'],
    ['limit:\n  depth: 20', 'limit', 'limits'],
    ['did_method: web', 'did_method', 'didMethod'],
    ['proofAge: 5s', 'proofAge', 'limits.proofAge'],
    ['tasks:\n  depth: 20', 'tasks.depth', 'limits.depth'],
  ])('the misspelt name in %j comes with a suggestion', (file, name, suggestion) => {
    const home = homeWith(file)

    expect(errorOf(() => loadSettings(home, {}, {}))).toMatchObject({
      code: 'invalid_setting',
      message: `"${name}" in ${home.settings} is not a setting`,
      hint: expect.stringContaining(`mean ${suggestion}?`),
    })
  })

  test.each([
    ['ANP_NODE_LIMITS_PROOFAGE', 'ANP_NODE_LIMITS_PROOF_AGE'],
    ['ANP_NODE_PASPHRASE', 'ANP_NODE_PASSPHRASE'],
  ])('the misspelt variable %s comes with a suggestion, and without its value', (variable, suggestion) => {
    expect(errorOf(() => load('', { [variable]: 'secret' }))).toMatchObject({
      message: `${variable} in the environment is not a setting`,
      hint: expect.stringContaining(`mean ${suggestion}?`),
    })
  })

  test.each([
    ['port', '70000'],
    ['api.port', '80.5'],
    ['didMethod', 'peer'],
    ['url', 'a.example'],
    ['url', 'http://a.example'],
    ['url', 'https://127.0.0.1'],
    ['url', 'https://a.example/?q'],
    ['limits.proofAge', '300'],
    ['limits.envelope', '1KiB'],
    ['limits.depth', '-1'],
    ['network.allow', '10.0.0.0/33'],
  ])('a bad %s (%s) is named with its value and its place', (name, value) => {
    const given = name.split('.').reduceRight<any>((inner, key) => ({ [key]: inner }), value)
    const home = homeWith(JSON.stringify(given))
    for (const [place, run] of [
      [`in ${home.settings}`, () => loadSettings(home, {}, {})],
      [`in ${variableOf(name)}`, () => load('', { [variableOf(name)]: value })],
      ['as given', () => loadSettings(homeWith(), given, {})],
    ] as const) {
      const { message } = errorOf(run)
      expect(message).toContain(`the setting ${name} must `)
      expect(message).toContain(`but ${place} it is "${value}"`)
    }
  })

  test.each([
    ['a name twice', 'name: a\nname: b'],
    ['a tab', 'api:\n\tport: 1'],
    ['two documents', 'name: a\n---\nname: b'],
    ['a list', '- name'],
    ['plain text', 'name=a'],
    ['a value for a section', 'limits: 5'],
    ['an unquoted wildcard', 'network:\n  allow: *.example.com'],
    ['a value that holds itself', 'name: &a [*a]'],
    ['__proto__', '__proto__:\n  name: a'],
    ['Latin-1', Buffer.from('name: café', 'latin1')],
    ['zero bytes', Buffer.alloc(8)],
  ])('a file with %s is refused by name, and never overwritten', (_, file) => {
    const home = homeWith(file)

    expect(errorOf(() => loadSettings(home, {}, {})).message).toContain(home.settings)
    expect(errorOf(() => saveSettings(home, { limits: { depth: 20 } })).message).toContain(home.settings)
    expect(readFileSync(home.settings)).toEqual(Buffer.from(file))
  })

  test.each(ENCODINGS)('a file with blank lines saved as %s is read, and can be saved again', (_, encode) => {
    const home = homeWith(encode('\n\nname: café 酒店\n  \napi:\n\n  port: 9000 # why\n\n'))
    const expected = { name: 'café 酒店', api: { port: 9000 } }

    expect(loadSettings(home, {}, {})).toMatchObject(expected)
    saveSettings(home, { port: 8000 })
    expect(loadSettings(home, {}, {})).toMatchObject({ ...expected, port: 8000 })
  })
})

describe('saveSettings', () => {
  test('creates a private file, and leaves nothing beside it', () => {
    const home = homeWith()
    saveSettings(home, { name: '007', url: undefined, network: { allow: ['::1'] } })

    expect(loadSettings(home, {}, {})).toMatchObject({ name: '007', network: { allow: ['::1'] } })
    expect(readdirSync(home.path)).toEqual(['anp-node.yaml'])
    if (process.platform !== 'win32') expect(statSync(home.settings).mode & 0o777).toBe(0o600)
  })

  test('changes a value and nothing else', () => {
    const file = '# Top\n\nname: old # beside\n\n# Above\napi:\n  # Inside\n  port: 1 # why\n\n# End\n'
    const home = homeWith(file)
    saveSettings(home, { name: 'new', api: { port: 2 } })

    expect(readFileSync(home.settings, 'utf8')).toBe(file.replace('old', 'new').replace('1', '2'))
  })

  test.each([
    ['only comments', '# one\n# two\n'],
    ['only a document marker', '# one\n---\n# two\n'],
    ['an empty section', 'name: a\n# one\napi:\n  # two\nport: 1\n'],
    ['an empty section at its end', '# one\napi: # two\n'],
    ['the dotted name', 'api:\n  socket: s # one\napi.port: 1 # two\n'],
    ['both spellings', 'api.port: 1 # one\napi:\n  port: 1 # two\n'],
  ])('takes effect and keeps the comments in a file with %s', (_, file) => {
    const home = homeWith(file)
    saveSettings(home, { api: { port: 2 } })

    expect(loadSettings(home, {}, {}).api.port).toBe(2)
    expect(readFileSync(home.settings, 'utf8')).toMatch(/# one[^]*# two/)
  })
})

test('the home is the flag, else the variable, else the data folder', () => {
  expect(locateHome('flag', { ANP_NODE_HOME: 'variable' }).path).toBe(resolve('flag'))
  expect(locateHome(undefined, { ANP_NODE_HOME: 'variable' }).settings).toBe(
    resolve('variable/anp-node.yaml'),
  )
  expect(locateHome(undefined, { ANP_NODE_HOME: '' }).path).toContain('anp-node')
})
