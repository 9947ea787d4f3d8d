// The knowledge graph of MCP's reference memory server, and of its forks. An entity is one record, and so is a relation.
import { isObject, type Json, type JsonObject, listOf } from '../../did/json.ts'
import { CREATED, dropEnvelope, type Field, field, rare, time, toContent, toItem, UPDATED } from './fields.ts'
import type { Loss } from './loss.ts'
import { type Entry, type Format, isMemory, keyFor, numbering, textOf, vendorOf } from './model.ts'
import { firstIn, objectsIn } from './source.ts'

const VENDOR = 'mcp-memory'
/** The reference server passes over it, and drops it at its next save. */
const KEY = 'anp_key'
const FORKED = 'forkedObservations'
const TIMES = [rare(time('createdAt', CREATED)), rare(time('updatedAt', UPDATED))]

const sayings = (value: Json): string[] =>
  [value].flat().map((one) => textOf(isObject(one) ? (one.text ?? one.content ?? one) : one))

const observations: Field = { name: 'observations', to: 'body', read: sayings, write: sayings }
const ENTITY = {
  vendor: VENDOR,
  fields: [field('name', 'title'), field('entityType', 'type'), observations, ...TIMES],
}
const RELATION = { vendor: VENDOR, fields: TIMES }

const isRelation = (item: JsonObject): boolean =>
  ['from', 'to', 'relationType'].every((name) => typeof item[name] === 'string')
const isEntity = (item: JsonObject): boolean =>
  typeof item.name === 'string' && (item.entityType ?? item.observations) !== undefined

function* linesIn(document: Json, loss: Loss): Generator<[JsonObject, string]> {
  if (!isObject(document) || !Array.isArray(document.entities)) return yield* objectsIn(document, '', loss)
  dropEnvelope(document, ['entities', 'relations'], '', loss)
  yield* objectsIn(document.entities, 'entities', loss)
  yield* objectsIn(document.relations, 'relations', loss)
}

/** The reference server reads only strings as observations, so a fork's own go beside them. */
function toLine(entry: Entry): JsonObject {
  if (isRelation(vendorOf(entry, VENDOR))) return { type: 'relation', ...toItem(RELATION, entry) }
  const { observations: given = [], ...item } = toItem(ENTITY, entry)
  const isForked = listOf(given).some((one) => typeof one !== 'string')
  return {
    type: 'entity',
    name: entry.key,
    entityType: 'memory',
    ...(entry.key !== keyFor('memory', 'mcp', item.name ?? null) && { [KEY]: entry.key }),
    ...item,
    observations: sayings(given),
    ...(isForked && { [FORKED]: given }),
  }
}

export const mcpMemory: Format = {
  name: VENDOR,
  aliases: ['mcp'],
  detect({ document, name }) {
    const first = firstIn(
      isObject(document) && Array.isArray(document.entities) ? document.entities : document,
    )
    const isEmpty = name.endsWith('.jsonl') && JSON.stringify(document) === '[]'
    return (
      isEntity(first) ||
      isRelation(first) ||
      isEmpty ||
      listOf(document).some((one) => isEntity(firstIn(one)))
    )
  },
  read({ document, loss }, { entries }) {
    const unique = numbering()
    for (const [{ type, [FORKED]: forked, [KEY]: own, ...rest }, path] of linesIn(document, loss)) {
      const item =
        type === undefined || type === 'entity' || type === 'relation' ? rest : { ...rest, _type: type }
      if (isRelation(item)) {
        loss.count('relations')
        const triple = [item.from, item.relationType, item.to] as string[]
        const content = { ...toContent(RELATION, item, path, loss), type: 'relation', body: triple.join(' ') }
        entries.push({ key: keyFor('memory', 'mcp', unique(triple)), path, content })
      } else if (isEntity(item)) {
        const said = sayings(item.observations ?? [])
        loss.count('entities')
        loss.count('observations', said.length)
        const isSame = forked !== undefined && JSON.stringify(sayings(forked)) === JSON.stringify(said)
        const content = toContent(
          ENTITY,
          { ...item, observations: isSame ? forked : (item.observations ?? []) },
          path,
          loss,
        )
        const isOurs = typeof own === 'string' && keyFor('memory', 'mcp', own) === own
        const key = keyFor('memory', 'mcp', unique(isOurs ? own : (item.name as string)))
        // One of ours that was a text is one again.
        const title = item.name === own ? undefined : content.title
        const isText = !key.startsWith('memory/mcp-') && said.length === 1
        entries.push({
          key,
          path,
          isLocal: !isOurs,
          content: isText ? { title, body: said[0] as string } : content,
        })
      } else loss.add('refused', path, 'it is neither an entity nor a relation')
    }
  },
  writer: {
    takes: isMemory,
    carries: ['body', 'title', 'type', `extensions.${VENDOR}`],
    write({ entries }) {
      const lines = entries.map(toLine)
      const ordered = ['entity', 'relation'].flatMap((type) => lines.filter((line) => line.type === type))
      return [{ path: 'memory.jsonl', data: ordered.map((line) => JSON.stringify(line)).join('\n') }]
    },
  },
}
