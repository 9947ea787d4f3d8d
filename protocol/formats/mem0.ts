// Mem0's listings, in the shapes that its platform, libraries and CLI give.
import { createHash } from 'node:crypto'
import { isObject, type Json } from '../../did/json.ts'
import {
  CREATED,
  carriedBy,
  dropEnvelope,
  field,
  rare,
  text,
  time,
  toContent,
  toItem,
  UPDATED,
} from './fields.ts'
import { asJsonFile, type Format, identityOf, isMemory, keyFor, numbering, textOf } from './model.ts'
import { firstIn, objectsIn } from './source.ts'

const MAPPING = {
  vendor: 'mem0',
  fields: [
    text('memory'),
    text('text'),
    text('content'),
    field('categories', 'tags'),
    field('user_id', 'scope.user'),
    field('agent_id', 'scope.agent'),
    field('run_id', 'scope.session'),
    rare(field('userId', 'scope.user')),
    rare(field('agentId', 'scope.agent')),
    rare(field('runId', 'scope.session')),
    time('created_at', CREATED),
    time('updated_at', UPDATED),
    rare(time('createdAt', CREATED)),
    rare(time('updatedAt', UPDATED)),
    time('expiration_date', 'validUntil'),
  ],
}

function listIn(document: Json): [Json, string] {
  if (!isObject(document)) return [document, '']
  const name = ['results', 'data', 'memories'].find((one) => Array.isArray(document[one]))
  return name === undefined ? [document, ''] : [document[name] as Json, name]
}

export const mem0: Format = {
  name: 'mem0',
  aliases: [],
  detect({ document }) {
    const [list, name] = listIn(document)
    return (
      [list].flat().some((one) => typeof firstIn(one).memory === 'string') ||
      (name === 'results' && JSON.stringify(list) === '[]')
    )
  },
  read({ document, loss }, { entries }) {
    const [list, name] = listIn(document)
    if (name !== '' && isObject(document)) {
      dropEnvelope(document, [name], '', loss)
      if (document.next)
        loss.add(
          'refused',
          'next',
          'this is one page of a longer listing',
          'Save the other pages, and import each.',
        )
    }
    const unique = numbering()
    for (const [item, path] of objectsIn(list, name, loss)) {
      const said = item.memory ?? item.text ?? item.content
      if (said === undefined || said === null) {
        loss.add('refused', path, 'it has no text under memory, text or content')
        continue
      }
      loss.count('memories')
      const key = keyFor('memory', 'mem0', unique(identityOf(item.id, said, item.user_id ?? item.userId)))
      entries.push({ key, path, content: toContent(MAPPING, item, path, loss) })
    }
  },
  writer: {
    takes: isMemory,
    carries: carriedBy(MAPPING.fields, 'mem0'),
    write: ({ entries }) =>
      asJsonFile(
        'mem0.json',
        entries.map((entry) => {
          const item = toItem(MAPPING, entry)
          const isTheirs = entry.key.startsWith('memory/mem0-')
          const isRevised = item.hash !== undefined && entry.stored?.isImported === false
          const hash = isRevised
            ? createHash('md5').update(textOf(entry.content.body)).digest('hex')
            : item.hash
          return { id: isTheirs ? undefined : entry.key, ...item, hash }
        }),
      ),
  },
}
