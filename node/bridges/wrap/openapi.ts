// The chosen operations of an OpenAPI 3.0 or 3.1 document as offers.
import { decodeText } from '../../../config/text-file.ts'
import { isObject, type Json, type JsonObject, many, objectOf } from '../../../did/json.ts'
import { messageOf, quote, Refusal } from '../../../did/refusal.ts'
import type { Bridges } from '../bridges.ts'
import { listNames } from '../outward/remote.ts'
import type { Call, Parameter } from './openapi-call.ts'
import { resolve, standalone } from './openapi-schema.ts'
import { checkServer, choose, type ExtraHeaders, type Piece } from './service.ts'

const VERBS = ['get', 'put', 'post', 'delete', 'patch', 'head', 'options']
/** A caller must not be able to speak for the node, or change how the request is framed. */
const NODES_OWN_HEADER =
  /^(accept(-encoding)?|authorization|connection|content-.*|cookie|expect|forwarded|host|idempotency-key|keep-alive|proxy-.*|te|transfer-encoding|upgrade|x-forwarded-.*)$/
const BODY_TYPES = [/^application\/([\w.-]+\+)?json/, /^application\/x-www-form-urlencoded/, /^text\//]

interface Source {
  source: string
  text?: string | undefined
  server?: string | undefined
  headers: ExtraHeaders
}

interface Found {
  verb: string
  path: string
  item: JsonObject
  operation: JsonObject
}

const textOf = (value: Json | undefined): string => (typeof value === 'string' ? value : '')
const namesOf = ({ verb, path, operation }: Found): string[] =>
  [textOf(operation.operationId), `${verb.toUpperCase()} ${path}`].filter((name) => name !== '')

async function readDocument(
  { core, services }: Bridges,
  { source, text, headers }: Source,
): Promise<JsonObject> {
  const { limits, network } = core.settings
  let given = text
  if (given === undefined) {
    const request = {
      url: source,
      headers: { accept: '*/*', ...headers },
      maxBytes: limits.value,
      timeoutMs: network.timeout,
    }
    const { status, body } = await services.egress.request(request)
    if (status !== 200)
      throw new Refusal('not_found', `${source} answered HTTP ${status}`, {
        hint: 'Give the URL of the OpenAPI document itself.',
      })
    given = decodeText(body, source)
  }
  if (/^\s*</.test(given))
    throw new Refusal('unsupported', `${source} is a web page`, {
      hint: 'Give the OpenAPI document itself, such as /openapi.json.',
    })
  let document: Json
  try {
    const parsed: unknown = /^\s*\{/.test(given)
      ? JSON.parse(given)
      : (await import('../../../protocol/yaml.ts')).parseYaml(given, { merge: true })
    document = JSON.parse(JSON.stringify(parsed ?? null)) as Json
  } catch (error) {
    throw new Refusal(
      'invalid_input',
      `${source} is neither JSON nor YAML: ${messageOf(error).split('\n')[0]}`,
      { hint: 'Mend it there.' },
    )
  }
  const { openapi, swagger } = objectOf(document)
  if (/^3(\.|$)/.test(typeof openapi === 'number' ? String(openapi) : textOf(openapi)))
    return document as JsonObject
  throw new Refusal(
    'unsupported',
    `${source} is ${swagger === undefined ? 'no OpenAPI 3 document' : 'of Swagger 2, which is not read'}`,
    {
      hint:
        swagger === undefined
          ? 'Give the file or URL of one, such as openapi.json.'
          : 'Convert it to OpenAPI 3 first.',
    },
  )
}

function serverOf(
  document: JsonObject,
  { item, operation }: Found,
  { source, text, server }: Source,
): string {
  if (server !== undefined) return server
  const { url = '/', variables } = objectOf(many(operation.servers ?? item.servers ?? document.servers)[0])
  const filled = textOf(url).replace(/\{([^}]*)\}/g, (_all, name: string) => {
    const value = objectOf(objectOf(variables)[name]).default
    return typeof value === 'number' ? String(value) : textOf(value)
  })
  const found = text === undefined ? URL.parse(filled, source) : URL.parse(filled)
  if (found === null || !/^https?:$/.test(found.protocol))
    throw new Refusal('invalid_input', `${source} does not say where the service is`, {
      hint: 'Say so with --server URL.',
    })
  if (text === undefined) checkServer(source, found.href)
  return found.href
}

function readParameters(
  document: JsonObject,
  found: Found,
  headers: ExtraHeaders,
): [Parameter, JsonObject][] {
  const all = [...many(found.item.parameters), ...many(found.operation.parameters)].map((one) =>
    resolve(document, one),
  )
  // An operation's own takes the place of its path's.
  const latest = new Map(all.map((one) => [`${textOf(one.in)} ${textOf(one.name)}`, one]))
  const taken = new Set(found.operation.requestBody === undefined ? [] : ['body'])
  return [...latest.values()].flatMap((one): [Parameter, JsonObject][] => {
    const [name, place] = [textOf(one.name), textOf(one.in)]
    const isNodes =
      place === 'header' && (NODES_OWN_HEADER.test(name.toLowerCase()) || name.toLowerCase() in headers)
    if (place === 'cookie' && one.required === true && !('cookie' in headers)) {
      throw new Refusal(
        'unsupported',
        `${quote(namesOf(found)[0] as string)} needs the cookie ${quote(name)}, which a caller cannot set`,
        {
          hint: 'Give it with --header "Cookie: NAME=VALUE".',
        },
      )
    }
    if (isNodes || (place !== 'path' && place !== 'query' && place !== 'header')) return []
    const member = taken.has(name) ? `${place}_${name}` : name
    taken.add(member)
    const style = one.content === undefined ? textOf(one.style) || 'form' : 'json'
    return [[{ member, name, place, style, explodes: (one.explode ?? style === 'form') === true }, one]]
  })
}

/** JSON cannot carry every 64-bit number, and a parameter becomes text anyway. */
const widened = (schema: JsonObject): JsonObject =>
  schema.format === 'int64' ? { anyOf: [schema, { type: 'string', pattern: '^-?[0-9]{16,19}$' }] } : schema

/** The schema of what it answers, where that is one thing. */
function outputSchemaOf(document: JsonObject, { responses }: JsonObject): Json | undefined {
  const successes = Object.entries(objectOf(responses)).filter(([status]) => status.startsWith('2'))
  const content = Object.entries(objectOf(resolve(document, successes[0]?.[1]).content))
  const { schema } = objectOf(content.find(([type]) => BODY_TYPES[0]?.test(type))?.[1])
  if (
    successes.length !== 1 ||
    schema === undefined ||
    (isObject(schema) && Object.keys(schema).length === 0)
  )
    return undefined
  return standalone(document, schema, 'output')
}

function toPiece(document: JsonObject, found: Found, source: Source): Piece {
  const { verb, path, operation } = found
  const [name] = namesOf(found) as [string]
  const parameters = readParameters(document, found, source.headers)
  const members = parameters.map(([{ member, place }, { schema, content, description, required }]) => ({
    member,
    schema: {
      ...widened(objectOf(schema ?? objectOf(Object.values(objectOf(content))[0]).schema)),
      ...(typeof description === 'string' && { description }),
    },
    isRequired: place === 'path' || required === true,
  }))
  const body = resolve(document, operation.requestBody)
  const types = Object.keys(objectOf(body.content))
  const bodyType = BODY_TYPES.map((pattern) => types.find((type) => pattern.test(type))).find(Boolean)
  if (bodyType !== undefined)
    members.push({
      member: 'body',
      schema: objectOf(objectOf(objectOf(body.content)[bodyType]).schema),
      isRequired: body.required === true,
    })
  else if (body.required === true)
    throw new Refusal(
      'unsupported',
      `${quote(name)} takes ${types.join(' or ')}, and only JSON, forms and text are sent`,
      { hint: 'Leave it out, or wrap it with --exec.' },
    )
  const inputSchema = {
    type: 'object',
    properties: Object.fromEntries(members.map(({ member, schema }) => [member, schema])),
    required: members.filter(({ isRequired }) => isRequired).map(({ member }) => member),
    additionalProperties: false,
  }
  const call: Call = {
    verb: verb.toUpperCase(),
    path,
    parameters: parameters.map(([one]) => one),
    bodyType: bodyType ?? null,
    headers: source.headers,
  }
  return {
    name,
    description: [textOf(operation.summary), textOf(operation.description)].filter(Boolean).join('\n'),
    tags: many(operation.tags).map(textOf),
    inputSchema: standalone(document, inputSchema, 'input'),
    outputSchema: outputSchemaOf(document, operation),
    url: serverOf(document, found, source),
    call,
  }
}

export async function listOperations(bridges: Bridges, source: Source, only: string[]): Promise<Piece[]> {
  const document = await readDocument(bridges, source)
  const all = Object.entries(objectOf(document.paths)).flatMap(([path, given]) => {
    const item = resolve(document, given)
    // Any other path could run on into the server's host name.
    if (!path.startsWith('/')) return []
    return VERBS.flatMap((verb): Found[] =>
      isObject(item[verb]) ? [{ verb, path, item, operation: item[verb] }] : [],
    )
  })
  const chosen = choose(
    all,
    namesOf,
    only.map((name) => name.replace(/^\w+(?= \/)/, (verb) => verb.toUpperCase())),
    'operation',
  )
  if (only.length > 0) return chosen.map((found) => toPiece(document, found, source))
  throw new Refusal(
    'invalid_input',
    `an API is not offered whole; its operations are ${listNames(all.map((one) => namesOf(one)[0] as string))}`,
    {
      hint: 'Choose each with --only, by its operationId or as in "GET /pets".',
    },
  )
}
