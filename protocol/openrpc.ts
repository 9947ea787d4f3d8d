// Offers as OpenRPC methods, in the form that ANP's Python SDK reads and writes.
import { isObject, type Json, type JsonObject, many, objectOf } from '../did/json.ts'
import { Refusal } from '../did/refusal.ts'
import { FREE } from './price.ts'
import { inlineRefs } from './schema/inline.ts'
import type { Capability } from './terms.ts'

/** JSON-RPC keeps the names under `rpc.` for a server's own methods. */
export const WAIT_METHOD = 'rpc.wait'

/** The errors of a call whose task has not completed. */
export const UNFINISHED = {
  running: [9100, 'anpnode.task_running'],
  asks: [9101, 'anpnode.task_asks'],
  failed: [9102, 'anpnode.task_failed'],
} as const

const MAX_METHODS = 256
const MAX_PARAMS = 128
/** A stranger's document may have many thousands of parameters, each with references to all of it. */
const NODES_PER_PARAM = 200

const flat = (schema: Json | undefined): JsonObject =>
  objectOf(schema === undefined ? undefined : inlineRefs(schema, [schema]).schema)

function paramsOf(inputSchema: Json | undefined): JsonObject[] {
  const schema = flat(inputSchema)
  if (schema.type !== 'object') return [{ name: 'input', schema, required: true }]
  return Object.entries(objectOf(schema.properties)).map(([name, one]) => ({
    name,
    schema: objectOf(one),
    required: many(schema.required).includes(name),
  }))
}

/** A task's input, from the named parameters of a call. */
export function inputOf(inputSchema: Json | undefined, params: JsonObject): Json {
  if (flat(inputSchema).type === 'object') return params
  const { input, ...others } = params
  if (input !== undefined && Object.keys(others).length === 0) return input
  throw new Refusal('invalid_input', 'this method takes one parameter, named input')
}

/** The SDK refuses an empty description. */
export function describeOffer({ id, description, price }: Capability): string {
  const said = description.trim() || `Runs ${id}`
  return price === FREE
    ? said
    : `${said} (It costs ${price}, and is served only under terms agreed by anp-node.)`
}

export function openRpcDocument(
  agent: { name: string; description: string; url: string },
  offers: Capability[],
): JsonObject {
  const methods: JsonObject[] = offers.map((offer) => ({
    name: offer.id,
    description: describeOffer(offer),
    paramStructure: 'by-name',
    params: paramsOf(offer.inputSchema),
    result: { name: 'output', schema: flat(offer.outputSchema) },
  }))
  if (!offers.some(({ id }) => id === WAIT_METHOD)) {
    methods.push({
      name: WAIT_METHOD,
      description:
        'Gives the result of a call whose error said that its task is still running, or asks a question',
      paramStructure: 'by-name',
      params: [
        { name: 'task_id', schema: { type: 'string' }, required: true },
        { name: 'answer', schema: {}, required: false },
      ],
      result: { name: 'output', schema: {} },
    })
  }
  const { name, description, url } = agent
  return {
    openrpc: '1.3.2',
    info: { title: name, description, version: '1' },
    servers: [{ name, url }],
    methods,
  }
}

export interface RemoteMethod {
  name: string
  description: string
  /** As the document gives it. */
  server: Json | undefined
  params: string[]
  /** Of the named parameters, as one object. */
  inputSchema: JsonObject
  outputSchema: Json | undefined
  /** Whether `inputSchema` says all that the document does, so that an input can be refused by it. */
  isExact: boolean
}

/** `servers` are those of the description that holds the document. */
export function readMethods(document: JsonObject, servers: Json | undefined): RemoteMethod[] {
  const server = objectOf(many(document.servers ?? servers)[0]).url
  const read = (schema: Json = {}): ReturnType<typeof inlineRefs> =>
    inlineRefs(schema, [schema, document], NODES_PER_PARAM)
  const isNamed = (one: Json): one is JsonObject & { name: string } =>
    isObject(one) && typeof one.name === 'string'
  return many(document.methods)
    .filter(isNamed)
    .slice(0, MAX_METHODS)
    .map((method) => {
      const params = many(method.params).filter(isNamed).slice(0, MAX_PARAMS)
      const schemas = params.map((one) => read(one.schema))
      const [description = ''] = [method.description, method.summary].filter((one) => typeof one === 'string')
      const { schema: result } = objectOf(method.result)
      return {
        name: method.name,
        description,
        server,
        params: params.map(({ name }) => name),
        inputSchema: {
          type: 'object',
          properties: Object.fromEntries(params.map(({ name }, at) => [name, schemas[at]?.schema ?? {}])),
          required: params.filter(({ required }) => required === true).map(({ name }) => name),
        },
        outputSchema: result === undefined ? undefined : read(result).schema,
        isExact: schemas.every(({ isExact }) => isExact),
      }
    })
}
