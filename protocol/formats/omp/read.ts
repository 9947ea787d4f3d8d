// Either form's name reads both, by what the source turns out to be.
import { isObject, type JsonObject, objectOf } from '../../../did/json.ts'
import { dropEnvelope } from '../fields.ts'
import { isGenerated, isMarkdown } from '../folder.ts'
import { type Bundle, textOf } from '../model.ts'
import { objectsIn, type Source } from '../source.ts'
import { isManifest, readContainer } from './container.ts'
import { readMemories } from './memory.ts'

export const MANIFEST = 'manifest.json'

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

export function read(source: Source, bundle: Bundle): void {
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
