// Open Memory Protocol as one JSON file.
import { objectOf } from '../../../did/json.ts'
import { asJsonFile, type Format } from '../model.ts'
import { firstIn } from '../source.ts'
import { isManifest, toContainer, WRITER } from './container.ts'
import { read } from './read.ts'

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
