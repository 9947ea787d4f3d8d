// A lineage file is one JSON value. It is laid out in lines so that neither end has to hold all of it.
import { type Json, type JsonObject, parseJson } from '../../did/json.ts'
import type { Part } from './lineage.ts'

const START = '{"type":"Lineage",'
const COMMITS = ',"commits":['
const RECORDS = '],"records":['
const HEAD = '],"head":'

type Pages = Iterable<unknown[]> | AsyncIterable<unknown[]>

export interface LineageSource {
  name: string
  documents: JsonObject[]
  commits: Pages
  records?: Pages | undefined
  head: JsonObject
}

async function* listed(pages: Pages): AsyncGenerator<string> {
  let joint = '\n'
  for await (const page of pages) {
    if (page.length === 0) continue
    yield joint + page.map((item) => JSON.stringify(item)).join(',\n')
    joint = ',\n'
  }
}

export async function* writeLineage({
  name,
  documents,
  commits,
  records,
  head,
}: LineageSource): AsyncGenerator<string> {
  yield JSON.stringify({ type: 'Lineage', version: '1', name, documents }).slice(0, -1) + COMMITS
  yield* listed(commits)
  if (records !== undefined) {
    yield `\n${RECORDS}`
    yield* listed(records)
  }
  yield `\n${HEAD}${JSON.stringify(head)}}\n`
}

/** The text is not in lines as `writeLineage` makes them. It may still be a lineage, to be read whole. */
export class OtherLayout extends Error {
  override name = 'OtherLayout'
}

/** Takes only lines that together are one JSON value, so that no other reader of the file sees anything else. */
export async function* readLineage(
  lines: Iterable<string> | AsyncIterable<string>,
  maxDepth: number,
): AsyncGenerator<Part> {
  const parse = (text: string): Json => {
    try {
      return parseJson(text, maxDepth)
    } catch {
      throw new OtherLayout()
    }
  }
  let list: 'commit' | 'record' | 'ended' | undefined
  let next: 'item' | 'end' | 'either' = 'either'
  for await (const line of lines) {
    if (list === undefined) {
      if (!line.startsWith(START) || !line.endsWith(COMMITS)) throw new OtherLayout()
      yield ['opening', parse(`${line.slice(0, -COMMITS.length)}}`)]
      list = 'commit'
    } else if (list === 'ended') {
      if (line !== '') throw new OtherLayout()
    } else if (line === RECORDS && list === 'commit' && next !== 'item') {
      list = 'record'
      next = 'either'
    } else if (line.startsWith(HEAD) && line.endsWith('}') && next !== 'item') {
      yield ['head', parse(line.slice(HEAD.length, -1))]
      list = 'ended'
    } else {
      if (next === 'end') throw new OtherLayout()
      next = line.endsWith(',') ? 'item' : 'end'
      yield [list, parse(next === 'item' ? line.slice(0, -1) : line)]
    }
  }
  if (list === undefined) throw new OtherLayout()
}
