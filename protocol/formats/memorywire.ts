// memorywire's records, and its `remember` requests and `recall` answers.
import { isObject, type Json, type JsonObject, objectOf } from '../../did/json.ts'
import { parseTime } from '../../did/time.ts'
import {
  CREATED,
  carriedBy,
  dropEnvelope,
  type Field,
  field,
  time,
  timeOf,
  toContent,
  toItem,
  UPDATED,
} from './fields.ts'
import { type Loss, under } from './loss.ts'
import {
  asJsonFile,
  type Entry,
  type Format,
  identityOf,
  isMemory,
  keyFor,
  numbering,
  textOf,
} from './model.ts'
import { parsed } from './reasoning.ts'
import { firstIn, objectsIn } from './source.ts'

const TYPES: Json[] = ['semantic', 'episodic', 'procedural', 'emotional']
const epoch = (name: string, to: string): Field => ({ ...time(name, to), write: parseTime })

const MAPPING = {
  vendor: 'memorywire',
  fields: [
    field('content', 'body'),
    field('type'),
    field('agent_id', 'scope.agent'),
    field('user_id', 'scope.user'),
    field('confidence'),
    field('source', 'origin'),
    epoch('created_at', CREATED),
    epoch('updated_at', UPDATED),
    epoch('expires_at', 'validUntil'),
  ],
}

const isRecord = ({ type = null, content }: JsonObject): boolean =>
  TYPES.includes(type) && content !== undefined

/** An exchange says of its memories what they do not say themselves. */
function* recordsIn(given: JsonObject, path: string, loss: Loss): Generator<[JsonObject, string]> {
  const [request, response] = [objectOf(given.request), objectOf(given.response)]
  const [asked, answered] = [under(path, 'request'), under(path, 'response')]
  if (given.content !== undefined) return yield [given, path]
  dropEnvelope(given, ['request', 'response', 'results'], path, loss)
  yield* objectsIn(given.results, under(path, 'results'), loss)
  const known = (members: Record<string, Json | undefined>): JsonObject =>
    JSON.parse(JSON.stringify(members)) as JsonObject
  if (request.content !== undefined) {
    dropEnvelope(response, ['id', 'stored_at'], answered, loss)
    return yield [{ ...known({ id: response.id, created_at: response.stored_at }), ...request }, asked]
  }
  dropEnvelope(request, ['agent_id', 'user_id'], asked, loss)
  dropEnvelope(response, ['results'], answered, loss)
  const whose = known({ agent_id: request.agent_id, user_id: request.user_id })
  for (const [item, place] of objectsIn(response.results, under(answered, 'results'), loss))
    yield [{ ...whose, ...item }, place]
}

function toRecord(entry: Entry, loss: Loss): JsonObject {
  const item = toItem(MAPPING, entry)
  const isMachine = item.type === 'procedural' && isObject(item.content)
  const type =
    isMachine || (TYPES.includes(item.type ?? null) && item.type !== 'procedural')
      ? (item.type as string)
      : 'semantic'
  if (item.type !== undefined && item.type !== type)
    loss.add('degraded', 'type', 'memorywire has no such type, so it is semantic')
  const required = { id: entry.key, agent_id: 'anp-node', created_at: parseTime(timeOf(entry)) as number }
  return { ...required, ...item, type, content: isMachine ? (item.content as Json) : textOf(item.content) }
}

export const memorywire: Format = {
  name: 'memorywire',
  aliases: [],
  detect({ document }) {
    const first = firstIn(document)
    return [first, first.request, first.results, objectOf(first.response).results].some((one) =>
      isRecord(firstIn(one)),
    )
  },
  read({ document, loss }, { entries }) {
    const unique = numbering()
    for (const [given, place] of objectsIn(document, '', loss)) {
      for (const [item, path] of recordsIn(given, place, loss)) {
        loss.count('memories')
        // A request has the state machine as a string, and a record as an object.
        const machine = item.type === 'procedural' ? parsed(item.content) : undefined
        const content = toContent(MAPPING, machine ? { ...item, content: machine } : item, path, loss)
        entries.push({
          key: keyFor('memory', 'memorywire', unique(identityOf(item.id, item.content, item.user_id))),
          path,
          content,
        })
      }
    }
  },
  writer: {
    takes: isMemory,
    needsTime: true,
    carries: carriedBy(MAPPING.fields, 'memorywire'),
    write: ({ entries }, loss) =>
      asJsonFile(
        'memorywire.json',
        entries.map((entry) => toRecord(entry, loss)),
      ),
  },
}
