import { Portable } from '../../node/formats/wire.ts'
import { detect, FORMATS, readAs, selectFor } from '../../protocol/formats/index.ts'
import { Loss } from '../../protocol/formats/loss.ts'
import { Source } from '../../protocol/formats/source.ts'
import { SHAPES } from '../protocol/format-shapes.ts'
import type { Target } from './wire.ts'

type Files = [path: string, text: string][]

function read(files: Files) {
  const [loss, name] = [new Loss(), files[0]?.[0] as string]
  const source = new Source({
    files: new Map(files.map(([path, text]) => [path, { bytes: Buffer.from(text) }])),
    name,
    isFolder: files.length > 1 || name.endsWith('.md'),
    loss,
    decode: (bytes) => String(bytes),
  })
  const format = detect(source)
  const bundle = readAs(format, source)
  // The node takes only such records, and what it has taken must be able to leave again.
  const entries = bundle.entries.filter((entry) => Portable.safeParse(entry).success)
  try {
    for (const { writer } of FORMATS)
      writer?.write(selectFor(writer, { ...bundle, entries }, loss, true), loss)
  } catch (cause) {
    throw new Error(`it was taken, and cannot be exported: ${(cause as Error).stack}`, { cause })
  }
}

const asText = (file: string, value: unknown) =>
  file.endsWith('.md')
    ? `---\n${Object.entries(value ?? {})
        .map(([name, one]) => `${name}: ${JSON.stringify(one)}\n`)
        .join('')}---\n# Title\n\n- [A link](other.md)\n`
    : JSON.stringify(value)

const [time, content] = [
  '2025-01-01T00:00:00Z',
  { body: '?', tags: ['?'], scope: { user: '?' }, links: [{ rel: 'supersedes', target: 'memory/b' }] },
]
const asset = {
  id: '?',
  name: '?',
  content: '?',
  kind: '?',
  tags: ['?'],
  user_id: '?',
  created_at: time,
  valid_until: time,
  supersedes: ['?'],
}
const SOURCES: Record<string, [file: string, shape: unknown][]> = {
  ...Object.fromEntries(Object.entries(SHAPES).map(([name, file]) => [name, [file]])),
  pack: [
    ['manifest.json', {}],
    ['records.jsonl', { key: 'memory/a', content, history: [content], isRemoved: false }],
    ['tombstones.jsonl', { key: 'memory/b', reason: '?', at: time }],
  ],
  pam: [
    ['manifest.json', { name: '?' }],
    ['checksums.json', { files: { 'manifest.json': '?' } }],
    ...['memories', 'roles', 'skills'].map((kind): [string, unknown] => [`${kind}/assets.jsonl`, asset]),
  ],
}

export const IMPORTERS = Object.fromEntries(
  Object.entries(SOURCES).map(([name, shapes]): [string, Target] => {
    let words = 0
    const sound: typeof shapes = JSON.parse(
      JSON.stringify(shapes).replaceAll('"?"', () => `"word${words++}"`),
    )
    const make: Target['make'] = (mutator) => {
      const [victim] = mutator.pick(sound)
      const damage = (file: string, value: any) =>
        mutator.below(4) === 0 ? mutator.text(asText(file, value)) : asText(file, mutator.json(value))
      return JSON.stringify(
        sound.map(([file, value]) => [file, (file === victim ? damage : asText)(file, value)]),
      )
    }
    return [name, { make, read: (text) => read(JSON.parse(text)) }]
  }),
)
