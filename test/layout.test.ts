import { readdirSync, readFileSync } from 'node:fs'
import { join, posix } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'

const ROOT = fileURLToPath(new URL('..', import.meta.url))
/** Each may import those before it. */
const LAYERS = ['did', 'protocol', 'node', 'cli']
const STANDALONE = ['config', 'client']
const FEATURES = [
  'identity',
  'trust',
  'attachments',
  'spaces',
  'tasks',
  'messages',
  'hub',
  'pairing',
  'ledger',
  'directory',
  'reputation',
  'hiring',
  'formats',
  'skills',
  'harnesses',
  'bridges',
  'conformance',
  'backup',
  'monitoring',
  'declared',
  'console',
]

interface Import {
  from: string
  to: string
  atRunTime: boolean
}

// `import { type A }` still loads its module, so only `import type` and `export type` count as erased.
const IMPORT = /(?:^(?:import|export)( type)?\s[\w\s{},*$]*?from |^import |\bimport\(\s*)'(\.[^']*)'/gm

function importsOf(from: string, source: string): Import[] {
  return [...source.matchAll(IMPORT)].map(([, type, path = '']) => ({
    from,
    to: posix.join(posix.dirname(from), path),
    atRunTime: type === undefined,
  }))
}

const files = [...LAYERS, ...STANDALONE].flatMap((top) =>
  readdirSync(join(ROOT, top), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.ts'))
    .map((name) => `${top}/${name.replaceAll('\\', '/')}`),
)
const imports = files.flatMap((file) => importsOf(file, readFileSync(join(ROOT, file), 'utf8')))

const topOf = (path: string) => path.split('/')[0] as string
/** The folder under node/. The files directly in node/ put the features together, and have none. */
const partOf = (path: string) => /^node\/([^/]+)\//.exec(path)?.[1] ?? ''
const isFeature = (path: string) => FEATURES.includes(partOf(path))
const offenders = (breaks: (one: Import) => boolean) =>
  imports.filter(breaks).map(({ from, to }) => `${from} imports ${to}`)

test('the scan reads every form of import', () => {
  const source = [
    "import type { A } from './a.ts'",
    "import {\n  type B,\n  c,\n} from '../b.ts'",
    "export * from './c.ts'",
    "import './d.ts'",
    "const e = await import('./e.ts')",
    "import { z } from 'zod'",
  ].join('\n')
  const found = importsOf('x/y.ts', source).map(({ to, atRunTime }) => `${atRunTime ? '' : 'type '}${to}`)
  expect(found).toEqual(['type x/a.ts', 'b.ts', 'x/c.ts', 'x/d.ts', 'x/e.ts'])
  expect(imports.length).toBeGreaterThan(files.length)
})

test('every import and every folder under node/ is covered by these rules', () => {
  expect(offenders(({ to }) => !files.includes(to))).toEqual([])
  expect(files.filter((file) => !['', 'core', ...FEATURES].includes(partOf(file)))).toEqual([])
})

test('imports point one way: cli, node, protocol, did', () => {
  const rank = (path: string) => LAYERS.indexOf(topOf(path))
  expect(offenders(({ from, to }) => rank(from) >= 0 && rank(to) > rank(from))).toEqual([])
})

test('config and client import none of the others at run time', () => {
  expect(
    offenders(
      ({ from, to, atRunTime }) => atRunTime && STANDALONE.includes(topOf(from)) && topOf(to) !== topOf(from),
    ),
  ).toEqual([])
})

test('the core knows no feature, nor the files that put them together', () => {
  expect(
    offenders(({ from, to }) => partOf(from) === 'core' && topOf(to) === 'node' && partOf(to) !== 'core'),
  ).toEqual([])
})

test('a feature imports only the core and earlier features', () => {
  const rank = (path: string) => FEATURES.indexOf(partOf(path))
  expect(
    offenders(
      ({ from, to }) =>
        isFeature(from) && topOf(to) === 'node' && (partOf(to) === '' || rank(to) > rank(from)),
    ),
  ).toEqual([])
})

test('within the node, a feature is reached only through its index.ts', () => {
  expect(
    offenders(
      ({ from, to }) =>
        topOf(from) === 'node' &&
        isFeature(to) &&
        partOf(from) !== partOf(to) &&
        to !== `node/${partOf(to)}/index.ts`,
    ),
  ).toEqual([])
})
