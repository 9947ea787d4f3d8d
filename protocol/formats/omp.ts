// Open Memory Protocol, draft 0.6. It defines no container: ours is `{manifest, memories, tombstones}`, or a folder.
import { isObject, type Json, type JsonObject, listOf, objectOf } from '../../did/json.ts'
import {
  CREATED,
  carriedBy,
  dropEnvelope,
  field,
  text,
  time,
  timeOf,
  toContent,
  toItem,
  UPDATED,
} from './fields.ts'
import { indexesFor, isGenerated, isMarkdown, placing, withFrontMatter } from './folder.ts'
import { type Loss, under } from './loss.ts'
import {
  asJsonFile,
  type Bundle,
  type Entry,
  type Format,
  isMemory,
  isRandomId,
  keyFor,
  label,
  numbering,
  opaqueEntry,
  sha256,
  textOf,
  vendorOf,
} from './model.ts'
import { firstIn, objectsIn, type Source } from './source.ts'

const OURS = 'anp-node:'
const MANIFEST = 'manifest.json'
const SCOPES = ['organisation', 'user', 'project', 'agent', 'session']

const keyOf = (identifier: Json): string => keyFor('memory', 'omp', identifier)
const identifierOf = (key: string): string => {
  const id = key.replace(/^memory\/omp-/, '')
  return isRandomId(id) ? id : key
}
const versionOf = ({ version }: JsonObject): Json | undefined => (isObject(version) ? version.value : version)

const pick = (value: Json, names: string[]): JsonObject =>
  Object.fromEntries(Object.entries(objectOf(value)).filter(([name]) => names.includes(name)))

const FIELDS = [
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

function readContainer(container: JsonObject, place: string, loss: Loss, bundle: Bundle): void {
  const { imported_manifests: earlier, ...manifest } = objectOf(container.manifest)
  const origin = label(manifest.origin, 2048)
  const isOurs = origin?.startsWith(OURS) === true
  for (const one of isOurs ? listOf(earlier).map(objectOf) : [objectOf(container.manifest)]) {
    if (Object.keys(one).length === 0) continue
    loss.count('manifests')
    loss.add('opaque', under(place, 'manifest'), 'it describes the export')
    bundle.entries.push(opaqueEntry('omp', 'manifest', one.origin ?? null, one, under(place, 'manifest')))
  }
  bundle.origin = origin
  for (const [{ identifier = null, reason, forgotten_at, ...rest }, path] of objectsIn(
    container.tombstones,
    under(place, 'tombstones'),
    loss,
  )) {
    loss.count('tombstones')
    for (const name of Object.keys(rest))
      loss.add('degraded', under(path, name), 'a tombstone keeps only its key and reason')
    const key = keyOf(identifier)
    const version = versionOf(rest)
    const later =
      version === undefined
        ? undefined
        : listOf(container.memories)
            .map(objectOf)
            .find((one) => one.identifier === identifier && Number(versionOf(one)) > Number(version))
    if (later === undefined) bundle.tombstones.push({ key, reason: textOf(reason), at: label(forgotten_at) })
    else
      loss.add(
        'degraded',
        path,
        'it covers an earlier version, and the later one comes in',
        `To erase what came before, forget ${key}.`,
      )
  }
}

function readMemories(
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

function* memoriesInFolder(source: Source): Generator<[JsonObject, string]> {
  const { files, loss } = source
  for (const [path, { bytes, modified }] of files) {
    if (path === MANIFEST || (path.endsWith('.meta.yaml') && files.has(path.slice(0, -'.meta.yaml'.length))))
      continue
    const beside = files.has(`${path}.meta.yaml`) ? objectOf(source.data(`${path}.meta.yaml`)) : undefined
    const isText =
      isMarkdown(path) || /^text\/|json/.test(textOf(beside?.media_type)) || path.endsWith('.txt')
    if (!isText) {
      loss.add(
        'refused',
        path,
        `it is not text (${bytes.length} bytes)`,
        'Add it with "anp-node artifact add".',
      )
      continue
    }
    const { head, body } = isMarkdown(path)
      ? source.markdown(path)
      : { head: {}, body: source.scrub(source.raw(path), path) }
    if (isGenerated(head)) continue
    const defaults = {
      identifier: path,
      path,
      media_type: isMarkdown(path) ? 'text/markdown' : 'text/plain',
      ...(modified && { created_at: modified }),
    }
    yield [{ ...defaults, ...beside, ...head, body }, `${path}#`]
  }
}

function toMemory(entry: Entry, origin: string): JsonObject {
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

function toContainer({ entries, tombstones, origin: store = 'convert' }: Bundle): {
  manifest: JsonObject
  memories: JsonObject[]
  tombstones: object[]
} {
  const origin = store.startsWith(OURS) ? store : OURS + store
  const memories = entries.filter(isMemory).map((entry) => toMemory(entry, origin))
  const types = [...new Set(memories.map(({ media_type }) => textOf(media_type)))]
  const isAudited = (one: JsonObject): boolean =>
    one.version !== undefined &&
    listOf(one.evidence).length > 0 &&
    listOf(one.provenance).some((who) => objectOf(who).kind === 'human')
  const manifest = {
    protocol_version: '0.6',
    profiles: [
      'minimal',
      'federation',
      ...(types.join() === 'text/markdown' ? ['markdown'] : []),
      ...(memories.length > 0 && memories.every(isAudited) ? ['audit'] : []),
    ],
    origin,
    exported_at: new Date().toISOString(),
    selection: 'snapshot',
    intent: 'copy',
    media_types: types,
    imported_manifests: entries.filter((one) => !isMemory(one)).map((one) => vendorOf(one, 'omp')),
  }
  return {
    manifest,
    memories,
    tombstones: tombstones
      .filter(isMemory)
      .map(({ key, reason, at }) => ({ identifier: identifierOf(key), reason, forgotten_at: at })),
  }
}

const WRITER = {
  takes: (entry: Entry) => isMemory(entry) || entry.key.startsWith('x-omp/'),
  carries: carriedBy(FIELDS, 'omp'),
  hasTombstones: true,
  needsTime: true,
}
const isManifest = (given: JsonObject): boolean =>
  'protocol_version' in given && 'profiles' in given && !('identifier' in given)

function read(source: Source, bundle: Bundle): void {
  const { document, loss, files } = source
  if (document === null) {
    if (files.has(MANIFEST)) {
      const given = objectOf(source.data(MANIFEST))
      readContainer(isManifest(given) ? { manifest: given } : given, `${MANIFEST}#`, loss, bundle)
    }
    return readMemories(memoriesInFolder(source), loss, bundle)
  }
  if (!isObject(document) || 'identifier' in document)
    return readMemories(objectsIn(document, '', loss), loss, bundle)
  if (isManifest(document)) return readContainer({ manifest: document }, '', loss, bundle)
  dropEnvelope(document, ['manifest', 'memories', 'tombstones'], '', loss)
  readContainer(document, '', loss, bundle)
  readMemories(objectsIn(document.memories, 'memories', loss), loss, bundle)
}

export const omp: Format = {
  name: 'omp',
  aliases: ['open-memory-protocol'],
  detect({ document }) {
    const first = firstIn(document)
    return (
      isManifest(first) ||
      isManifest(objectOf(first.manifest)) ||
      [first, firstIn(first.memories), firstIn(first.tombstones)].some((one) => 'identifier' in one)
    )
  },
  read,
  writer: { ...WRITER, write: (bundle) => asJsonFile('omp.json', toContainer(bundle)) },
}

export const ompFolder: Format = {
  name: 'omp-folder',
  aliases: [],
  detect: (source) =>
    [...source.files.keys()].some(
      (path) =>
        path.endsWith('.meta.yaml') ||
        (source.isFolder && path === MANIFEST && source.raw(path).includes('"protocol_version"')) ||
        (isMarkdown(path) && /^\s*---[ \t]*\n(?:(?!---).*\n){0,40}identifier:/.test(source.raw(path))),
    ),
  read,
  writer: {
    ...WRITER,
    isFolder: true,
    write(bundle, loss) {
      const { memories, ...container } = toContainer(bundle)
      const place = placing(loss)
      const files = bundle.entries.filter(isMemory).map((entry, at) => {
        const { body: given, ...rest } = memories[at] as JsonObject
        // A file's reader drops the blank lines around its text.
        const body = textOf(given)
          .replace(/\r\n?/g, '\n')
          .replace(/^\s*\n/, '')
          .trimEnd()
        return {
          path: place(entry),
          data: withFrontMatter({ ...rest, checksum: checksumOf({ ...rest, body }) }, body),
        }
      })
      const folders = new Set(['', ...files.map(({ path }) => path.replace(/[^/]*$/, ''))])
      return [...files, ...indexesFor(files, folders), ...asJsonFile(MANIFEST, container)]
    },
  },
}
