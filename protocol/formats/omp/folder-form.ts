// Open Memory Protocol as a folder, with a file for each memory.
import type { JsonObject } from '../../../did/json.ts'
import { indexesFor, isMarkdown, placing, withFrontMatter } from '../folder.ts'
import { asJsonFile, type Format, isMemory, textOf } from '../model.ts'
import { toContainer, WRITER } from './container.ts'
import { checksumOf } from './memory.ts'
import { MANIFEST, read } from './read.ts'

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
