// One memory of the Open Memory Protocol, draft 0.6, to and from a record.
import { isObject, type Json, type JsonObject, listOf, objectOf } from '../../../did/json.ts'
import { CREATED, field, text, time, timeOf, toContent, toItem, UPDATED } from '../fields.ts'
import { type Loss, under } from '../loss.ts'
import { type Bundle, type Entry, isRandomId, keyFor, numbering, sha256, textOf, vendorOf } from '../model.ts'

export const OURS = 'anp-node:'
const SCOPES = ['organisation', 'user', 'project', 'agent', 'session']

export const keyOf = (identifier: Json): string => keyFor('memory', 'omp', identifier)
export const identifierOf = (key: string): string => {
  const id = key.replace(/^memory\/omp-/, '')
  return isRandomId(id) ? id : key
}
export const versionOf = ({ version }: JsonObject): Json | undefined =>
  isObject(version) ? version.value : version

const pick = (value: Json, names: string[]): JsonObject =>
  Object.fromEntries(Object.entries(objectOf(value)).filter(([name]) => names.includes(name)))

export const FIELDS = [
  text('body'),
  ...['title', 'path', 'tags', 'origin'].map((name) => field(name)),
  field('media_type', 'mediaType'),
  field('weight', 'salience'),
  time('created_at', CREATED),
  time('updated_at', UPDATED),
  time('valid_from', 'validFrom'),
  time('valid_until', 'validUntil'),
  {
    ...field('provenance', 'contributors'),
    read: (all: Json) => listOf(all).map((one) => pick(one, ['id', 'kind', 'contribution', 'name', 'at'])),
  },
  {
    ...field('evidence'),
    read: (all: Json) =>
      listOf(all).map((one) => (typeof one === 'string' ? { ref: one } : pick(one, ['ref', 'relation']))),
  },
  {
    // A scope only describes. Nothing here grants access by it.
    ...field('scope'),
    read: (all: Json) =>
      pick(
        Object.fromEntries(listOf(all).map((one) => textOf(one).split(/:(.*)/s, 2))) as JsonObject,
        SCOPES,
      ),
    write: (scope: Json) =>
      Object.entries(objectOf(scope)).map(([name, value]) => `${name}:${textOf(value)}`),
  },
  {
    ...field('links'),
    // One with a version names an earlier revision, which a later one replaces anyway.
    read: (all: Json) =>
      listOf(all)
        .map(objectOf)
        .flatMap(({ rel = null, target = null, version }) =>
          version === undefined ? { rel, target: rel === 'supersedes' ? keyOf(target) : target } : [],
        ),
    write: (all: Json) =>
      listOf(all).map((one) => ({ ...objectOf(one), target: identifierOf(textOf(objectOf(one).target)) })),
  },
]
const MAPPING = { vendor: 'omp', fields: FIELDS }

export function checksumOf(memory: JsonObject): string {
  const { identifier, created_at, updated_at, media_type, body, body_encoding } = memory
  const lines = [identifier, versionOf(memory), created_at, updated_at, media_type].flatMap((one) =>
    one === undefined ? [] : `${textOf(one)}\n`,
  )
  return `sha256:${sha256(Buffer.concat([Buffer.from(lines.join('')), Buffer.from(textOf(body), body_encoding === 'base64' ? 'base64' : 'utf8')]))}`
}

export function readMemories(
  memories: Iterable<[JsonObject, string]>,
  loss: Loss,
  { entries, origin }: Bundle,
): void {
  const unique = numbering()
  for (const [{ checksum, ...memory }, path] of memories) {
    const { identifier } = memory
    if (typeof identifier !== 'string' || memory.body === undefined) {
      loss.add('refused', path, 'it has no identifier, or no body')
      continue
    }
    loss.count('memories')
    if (checksum === checksumOf(memory))
      loss.add('mapped', under(path, 'checksum'), 'it verifies, and an export makes it anew')
    else if (checksum !== undefined)
      loss.add(
        'degraded',
        under(path, 'checksum'),
        'it does not verify, so the memory may have been changed',
        'Compare the memory with its source.',
      )
    if (memory.stub === true)
      loss.add(
        'degraded',
        under(path, 'body_uri'),
        'the body is only a summary, and the whole is not fetched',
      )
    const content = toContent(
      MAPPING,
      { ...(origin !== undefined && !origin.startsWith(OURS) && { origin }), ...memory },
      path,
      loss,
    )
    const key = keyOf(unique(identifier))
    entries.push({ key, path, content, isLocal: key !== identifier && !isRandomId(identifier) })
  }
}

export function toMemory(entry: Entry, origin: string): JsonObject {
  const { key, content, stored } = entry
  const isTheirs = 'identifier' in vendorOf(entry, 'omp')
  const media_type = typeof content.body === 'string' ? 'text/plain' : 'application/json'
  const memory = {
    identifier: key,
    media_type,
    created_at: timeOf(entry),
    ...(!isTheirs && { origin, version: stored?.revision ?? 1 }),
    ...toItem(MAPPING, entry),
  }
  return { ...memory, checksum: checksumOf(memory) }
}
