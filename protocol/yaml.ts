import { type Document, isScalar, LineCounter, type parse, parseDocument, visit, YAMLParseError } from 'yaml'

type Options = NonNullable<Parameters<typeof parse>[2]>

function repeatedKeyIn(document: Document): YAMLParseError | undefined {
  let error: YAMLParseError | undefined
  visit(document, {
    Map(_key, { items }) {
      const seen = new Set<unknown>()
      for (const { key } of items) {
        if (!isScalar(key) || seen.size < seen.add(key.value).size) continue
        const at = key.range?.[0] ?? 0
        error = new YAMLParseError([at, at + 1], 'DUPLICATE_KEY', 'Map keys must be unique')
        return visit.BREAK
      }
      return undefined
    },
  })
  return error
}

/**
 * As the library's `parse`, less two steps that take it minutes on a megabyte: it reads a whole line to place each
 * error, and compares each key with all before it.
 */
export function parseYaml(text: string, options: Options): unknown {
  const lineCounter = new LineCounter()
  const document = parseDocument(text, {
    logLevel: 'error',
    ...options,
    lineCounter,
    prettyErrors: false,
    uniqueKeys: false,
  })
  const error = document.errors[0] ?? repeatedKeyIn(document)
  if (error === undefined) return document.toJS(options)
  const { line, col } = lineCounter.linePos(error.pos[0])
  error.message += ` at line ${line}, column ${col}`
  throw error
}
