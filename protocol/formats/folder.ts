// What the formats that are folders of markdown share.
import { stringify } from 'yaml'
import type { JsonObject } from '../../did/json.ts'
import { isPlainPath } from '../skill.ts'
import type { Loss } from './loss.ts'
import { type Entry, type OutFile, sha256, slug } from './model.ts'

const INDEX = 'MEMORY.md'
const GENERATED = { generated_by: 'anp-node' }

export const isMarkdown = (path: string): boolean => /\.(mdx?|markdown)$/i.test(path)
export const isGenerated = (head: JsonObject): boolean => head.generated_by === GENERATED.generated_by

export function withFrontMatter(head: JsonObject, body: string): string {
  // Without one of its own, a body that begins like front matter would be read as that.
  if (Object.keys(head).length === 0 && !/^\s*---/.test(body)) return `${body}\n`
  return `---\n${stringify(head, { lineWidth: 0 })}---\n\n${body}\n`
}

/** Gives each record a path of its own inside the folder: the one that it came with, where that is safe and free. */
export function placing(loss: Loss): (entry: Entry) => string {
  const taken = new Set<string>()
  const folders = new Set<string>()
  const parentsOf = (path: string): string[] =>
    path.split('/').map((_step, at, steps) => steps.slice(0, at).join('/'))
  const isFree = (path: string): boolean =>
    !taken.has(path) && !folders.has(path) && !parentsOf(path).some((one) => taken.has(one))
  return ({ key, content: { path: own, title } }) => {
    const isFit =
      own !== undefined &&
      isPlainPath(own) &&
      isMarkdown(own) &&
      !/(^|\/)skill\.md$/i.test(own) &&
      isFree(own.toLowerCase())
    if (own !== undefined && !isFit)
      loss.add(
        'degraded',
        'path',
        'it is taken, or is no safe path of a markdown file, so the file has another',
      )
    const path = isFit
      ? own
      : `${title === undefined ? key.split('/')[0] : slug(title)}-${sha256(key).slice(0, 12)}.md`
    taken.add(path.toLowerCase())
    for (const one of parentsOf(path.toLowerCase())) folders.add(one)
    return path
  }
}

/** An index for each of these folders that has none, since a harness loads only that. An import passes over them. */
export function indexesFor(files: OutFile[], folders: Iterable<string>): OutFile[] {
  const paths = new Set(files.map(({ path }) => path))
  const taken = new Set([...paths].map((path) => path.toLowerCase()))
  return [...folders].flatMap((folder) => {
    if (taken.has((folder + INDEX).toLowerCase())) return []
    const within = [...paths].flatMap((path) => (path.startsWith(folder) ? path.slice(folder.length) : []))
    return {
      path: folder + INDEX,
      data: withFrontMatter(GENERATED, within.map((path) => `- [${path}](<${path}>)`).join('\n')),
    }
  })
}
