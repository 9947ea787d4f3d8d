// What a reader is given: files, whose text, JSON and YAML it gets with the secrets already taken out.

import { isObject, type Json, type JsonObject, parseJson } from '../../did/json.ts'
import { codeOf, messageOf, Refusal } from '../../did/refusal.ts'
import { splitFrontMatter, withPlainLines } from '../front-matter.ts'
import { parseYaml } from '../yaml.ts'
import type { Loss } from './loss.ts'
import { redact } from './redact.ts'
import { Scrubber } from './scrub.ts'

export interface InFile {
  bytes: Uint8Array
  modified?: string | undefined
}

export interface SourceOptions {
  /** By their paths within it. A lone file has its name. */
  files: Map<string, InFile>
  name: string
  isFolder: boolean
  loss: Loss
  decode: (bytes: Uint8Array, path: string) => string
}

const MAX_DEPTH = 100
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g

/** A parser's message may quote the text, and that may be a secret. */
const withoutQuote = (message: string): string => redact(message.replace(/:?\n.*|, (\.{3})?".*/s, ''))

const broken = (path: string, error: unknown): Refusal =>
  new Refusal('invalid_input', `${path} cannot be read: ${withoutQuote(messageOf(error))}`, {
    hint: 'Mend it at that place, or if it was cut short, save it again. Nothing was written.',
  })

export class Source {
  readonly files: Map<string, InFile>
  readonly name: string
  readonly isFolder: boolean
  readonly loss: Loss
  readonly #decode: SourceOptions['decode']
  readonly #scrubber: Scrubber
  #document: Json | undefined

  constructor({ files, name, isFolder, loss, decode }: SourceOptions) {
    this.files = files
    this.name = name
    this.isFolder = isFolder
    this.loss = loss
    this.#decode = decode
    this.#scrubber = new Scrubber(loss)
  }

  /** It may still hold secrets. */
  raw(path: string): string {
    return withPlainLines(this.#decode((this.files.get(path) as InFile).bytes, path))
  }

  scrub<Value extends Json>(value: Value, path: string): Value {
    return this.#scrubber.scrub(value, path)
  }

  /** The value of a lone file of JSON, JSON Lines or YAML. Anything else has `null`. */
  get document(): Json {
    if (this.isFolder || /\.(mdx?|markdown)$/i.test(this.name)) return null
    return (this.#document ??= this.data(this.name, ''))
  }

  data(path: string, place = `${path}#`): Json {
    const text = this.raw(path).trim()
    if (text === '' && /\.jsonl$/i.test(path)) return []
    if (text === '')
      throw new Refusal('invalid_input', `${path} is empty`, { hint: 'Save or download it again.' })
    const isJson = /^[{["]/.test(text) && !/\.ya?ml$/i.test(path)
    let value = isJson ? this.#jsonOrLines(text, path) : this.#yaml(text, path)
    // Some tools encode their file twice.
    if (typeof value === 'string' && /^\s*[{[]/.test(value)) value = this.#jsonOrLines(value, path)
    return this.scrub(value, place)
  }

  /** With `asText`, every value of its front matter is text, so that `version: 1.10` stays what its author wrote. */
  markdown(
    path: string,
    { given = this.raw(path), asText = false }: { given?: string; asText?: boolean } = {},
  ): { head: JsonObject; body: string } {
    const text = withPlainLines(given)
    const { yaml, rest } = splitFrontMatter(text)
    if (yaml === undefined && /^\s*---[ \t]*\n[\w-]+:/.test(text))
      throw broken(path, new Error('its front matter has no closing line "---"'))
    const head = this.#frontMatter(yaml ?? '', path, asText)
    const scrubbed = this.scrub(head ?? {}, `${path}#`)
    const body = head === undefined ? text : rest
    return { head: scrubbed, body: this.scrub(body.replace(/^\s*\n/, '').trimEnd(), path) }
  }

  /** People write a colon in a value without quotes, and the tools that read these files let them. */
  #frontMatter(yaml: string, path: string, asText: boolean): JsonObject | undefined {
    try {
      const head = this.#yaml(yaml, path, asText) ?? {}
      return isObject(head) ? head : undefined
    } catch (error) {
      if (codeOf(error) === 'too_large') throw error
      const pairs = yaml
        .split('\n')
        .flatMap((line) => (line.trim() === '' ? [] : [/^([\w-]+): *(.*)$/.exec(line)]))
      return pairs.includes(null)
        ? undefined
        : Object.fromEntries(pairs.map((pair) => [pair?.[1], pair?.[2]]))
    }
  }

  #yaml(text: string, path: string, asText = false): Json {
    try {
      const value = parseYaml(text, {
        ...(asText && { schema: 'failsafe' }),
        merge: true,
        maxAliasCount: 100,
        intAsBigInt: true,
      })
      const exactly = (_name: string, one: unknown): unknown =>
        typeof one === 'bigint' && Number.isSafeInteger(Number(one))
          ? Number(one)
          : typeof one === 'bigint' || (typeof one === 'number' && !Number.isFinite(one))
            ? String(one)
            : one
      return JSON.parse(JSON.stringify(value ?? null, exactly)) as Json
    } catch (error) {
      if (!/alias count|circular/i.test(messageOf(error))) throw broken(path, error)
      throw new Refusal('too_large', `the aliases of ${path} expand without bound`, {
        hint: 'Write their values out.',
      })
    }
  }

  #jsonOrLines(text: string, path: string): Json {
    const end = text.indexOf('\n')
    const isLines =
      end > 0 && /^\{.*\}\s*$/s.test(text.slice(0, end)) && /^\s*\{/.test(text.slice(end, end + 1000))
    if (!isLines) return this.#json(text, path, path)
    return text
      .split('\n')
      .flatMap((line, at) =>
        line.trim() === '' ? [] : [this.#json(line, `line ${at + 1} of ${path}`, path)],
      )
  }

  #json(text: string, where: string, path: string): Json {
    try {
      return parseJson(text, MAX_DEPTH)
    } catch (error) {
      if (codeOf(error) !== 'inexact_number' && !/surrogate/.test(messageOf(error)))
        throw broken(where, error)
    }
    const safe = text.replace(TOKEN, (token) => {
      if (
        token.startsWith('"') ||
        (/^-?\d+$/.test(token) ? Number.isSafeInteger(Number(token)) : Number.isFinite(Number(token)))
      )
        return token
      this.loss.add('degraded', path, 'it has a number too large to be exact, which is kept as text')
      return `"${token}"`
    })
    try {
      return JSON.parse(safe) as Json
    } catch {
      // The engine's message would quote the text.
      throw broken(where, new Error('it is not valid JSON'))
    }
  }
}

/** A lone object is a list of one. Each comes with its path, and anything that is no object is listed as refused. */
export function* objectsIn(
  value: Json | undefined,
  path: string,
  loss: Loss,
): Generator<[JsonObject, string]> {
  if (isObject(value)) return yield [value, path]
  for (const [at, item] of (Array.isArray(value)
    ? value
    : value === undefined || value === null
      ? []
      : [value]
  ).entries()) {
    const place = Array.isArray(value) ? `${path}[${at}]` : path
    if (isObject(item)) yield [item, place]
    else loss.add('refused', place, 'it is not an object')
  }
}

export function firstIn(value: Json | undefined): JsonObject {
  const first = Array.isArray(value) ? value.find(isObject) : value
  return isObject(first) ? first : {}
}
