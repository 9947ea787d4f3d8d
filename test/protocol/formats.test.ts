import fc from 'fast-check'
import { expect, test } from 'vitest'
import { detect, readAs, selectFor, writerOf } from '../../protocol/formats/index.ts'
import { Loss } from '../../protocol/formats/loss.ts'
import { Source } from '../../protocol/formats/source.ts'
import { readTime } from '../../protocol/formats/times.ts'
import { parseYaml } from '../../protocol/yaml.ts'
import { SHAPES } from './format-shapes.ts'

type Files = [path: string, text: string][]

function read(files: Files, loss: Loss) {
  const source = new Source({
    files: new Map(files.map(([path, text]) => [path, { bytes: Buffer.from(text) }])),
    name: files[0]![0],
    isFolder: files.length > 1 || files[0]![0].endsWith('.md'),
    loss,
    decode: (bytes) => String(bytes),
  })
  const format = detect(source)
  return { format, bundle: readAs(format, source) }
}

// Each `?` becomes a word that stands nowhere else, and each object may get members that its format does not know.
const { value: unknown } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.constantFrom('?', '?', null, 0),
    fc.array(tie('value'), { maxLength: 2 }),
    fc.dictionary(fc.constantFrom('x', 'y', 'password'), tie('value'), { maxKeys: 2, noNullPrototype: true }),
  ),
}))

function varied(shape: unknown): fc.Arbitrary<unknown> {
  if (Array.isArray(shape)) return fc.tuple(...shape.map(varied))
  if (typeof shape !== 'object' || shape === null) return fc.constant(shape)
  const known = fc.record(Object.fromEntries(Object.entries(shape).map(([name, one]) => [name, varied(one)])))
  return fc
    .tuple(
      known,
      fc.dictionary(fc.constantFrom('extra', 'Vendor-Field', 'constructor'), unknown, { maxKeys: 2 }),
    )
    .map(([own, more]) => ({ ...own, ...more }))
}

function filled(value: unknown, path: string, leaves: Map<string, string>): unknown {
  if (Array.isArray(value)) return value.map((one) => filled(one, `${path}[*]`, leaves))
  if (typeof value === 'object' && value !== null)
    return Object.fromEntries(
      Object.entries(value).map(([name, one]) => [
        name,
        filled(one, /^$|#$/.test(path) ? path + name : `${path}.${name}`, leaves),
      ]),
    )
  if (value !== '?') return value
  const word = `leaf${leaves.size}z`
  leaves.set(word, path)
  return word
}

test.for(Object.keys(SHAPES))('every leaf of %s is in the round trip, or in the manifest as lost', (name) => {
  const [file, shape] = SHAPES[name]!
  const property = fc.property(varied(shape), (drawn) => {
    const [leaves, loss, isMarkdown] = [new Map<string, string>(), new Loss(), file.endsWith('.md')]
    const value = filled(drawn, isMarkdown ? `${file}#` : '', leaves) as object
    const head = Object.entries(value).map(([member, one]) => `${member}: ${JSON.stringify(one)}\n`)
    const { format, bundle } = read(
      [[file, isMarkdown ? `---\n${head.join('')}---\nThe body` : JSON.stringify(value)]],
      loss,
    )
    expect(format.name).toBe(name.split(',')[0])
    const writer = writerOf(format)
    const output = writer
      .write(selectFor(writer, bundle, loss, true), loss)
      .map(({ data }) => String(data))
      .join('\n')
    const lost = loss
      .items()
      .flatMap(({ status, path }) =>
        status === 'mapped' || status === 'opaque' ? [] : path.replace(/\[\d+\]/g, '[*]'),
      )
    const isListed = (path: string) =>
      lost.some((one) => path === one || path.startsWith(`${one}.`) || path.startsWith(`${one}[`))
    expect([...leaves].filter(([word, path]) => !output.includes(word) && !isListed(path))).toEqual([])
  })
  fc.assert(property, { seed: 10, numRuns: 60, endOnFailure: true })
})

test.for([
  ['2025-03-31T03:54:21.464696', '2025-03-31T03:54:21.464696Z'],
  ['2025/3/1 9:05', '2025-03-01T09:05:00Z'],
  ['2025-03-01 09:05:00 +0530', '2025-03-01T09:05:00+05:30'],
  ['March 1, 2025', '2025-03-01T00:00:00.000Z'],
  ['1-Mar-2025', '2025-03-01T00:00:00.000Z'],
  ['Sat, 01 Mar 2025 09:05:00 -0100', '2025-03-01T10:05:00.000Z'],
  [1740787200, '2025-03-01T00:00:00.000Z'],
  ['1740787200000', '2025-03-01T00:00:00.000Z'],
  ['13/02/2025', '2025-02-13T00:00:00Z'],
  ['2/13/2025 9:05', '2025-02-13T09:05:00Z'],
  ['20250301', '2025-03-01T00:00:00Z'],
  ['01/02/2025', undefined],
  ['2025-02-30', undefined],
  [45717, undefined],
] as const)('the time %s is %s', ([given, time]) => {
  expect(readTime(given)).toBe(time)
})

test("a skill's metadata stays the text that its author wrote", () => {
  const { bundle } = read([['SKILL.md', '---\nname: k\nmetadata:\n  version: 1.10\n---\nDo.']], new Loss())
  expect(bundle.entries[0]?.content.body).toMatchObject({ metadata: { version: '1.10' } })
})

test('broken YAML is refused with the place of its first error, and no line is quoted for any', () => {
  expect(() => parseYaml('a: 1\nb: ["kind"&a &a &a ]', {})).toThrow(/^[^\n]+ at line 2, column \d+$/)
})

test('a repeated key of YAML is refused at any depth, and a second merge is none', () => {
  expect(() => parseYaml('a:\n  - b: 1\n    b: 2', {})).toThrow('Map keys must be unique at line 3, column 5')
  expect(parseYaml('a: &a {b: 1}\nc: {<<: *a, <<: *a}', { merge: true })).toEqual({
    a: { b: 1 },
    c: { b: 1 },
  })
})

test('an asset of an AgentPack may supersede what is no id', () => {
  const asset = JSON.stringify({ id: 'a', content: 'text', supersedes: [{ toString: null }] })
  const files: Files = [
    ['manifest.json', '{"name":"a"}'],
    ['checksums.json', '{"files":{}}'],
    ['memories/assets.jsonl', asset],
  ]
  expect(read(files, new Loss()).bundle.entries.at(-1)?.content.links).toHaveLength(1)
})
