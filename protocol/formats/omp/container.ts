// The draft defines no container. Ours is `{manifest, memories, tombstones}`, and both forms are made from it.
import { type JsonObject, listOf, objectOf } from '../../../did/json.ts'
import { carriedBy } from '../fields.ts'
import { type Loss, under } from '../loss.ts'
import { type Bundle, type Entry, isMemory, label, opaqueEntry, textOf, vendorOf } from '../model.ts'
import { objectsIn } from '../source.ts'
import { FIELDS, identifierOf, keyOf, OURS, toMemory, versionOf } from './memory.ts'

export function readContainer(container: JsonObject, place: string, loss: Loss, bundle: Bundle): void {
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

export function toContainer({ entries, tombstones, origin: store = 'convert' }: Bundle): {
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

export const WRITER = {
  takes: (entry: Entry) => isMemory(entry) || entry.key.startsWith('x-omp/'),
  carries: carriedBy(FIELDS, 'omp'),
  hasTombstones: true,
  needsTime: true,
}
export const isManifest = (given: JsonObject): boolean =>
  'protocol_version' in given && 'profiles' in given && !('identifier' in given)
