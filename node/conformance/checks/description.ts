import { z } from 'zod'
import { isObject, many } from '../../../did/json.ts'
import { codeOf, messageOf } from '../../../did/refusal.ts'
import { COLLECTION_PATH } from '../../../protocol/discovery.ts'
import { AnyObject, readShape } from '../../../protocol/shape.ts'
import { fromDescription } from '../../bridges/index.ts'
import { type Checks, demand, NotOffered, offered, once } from '../check.ts'
import { descriptionOf, documentOf, fetchedDescription, fetchFrom } from '../subject.ts'

const Text = z.string().min(1)

const Fields = z.object({
  protocolType: z.literal('ANP'),
  protocolVersion: Text,
  type: z.literal('AgentDescription'),
  name: Text,
  securityDefinitions: AnyObject,
  security: Text,
})

const OpenRpc = z.object({
  openrpc: Text,
  methods: z.array(
    z.object({
      name: Text,
      description: Text,
      params: z.array(z.object({ name: Text, schema: AnyObject })),
      result: AnyObject,
    }),
  ),
})

const Collection = z.object({
  '@type': z.literal('CollectionPage'),
  items: z.array(z.object({ '@id': z.url(), name: z.string() })),
  next: z.url().optional(),
})

/** Where its plain methods are called. */
export const rpcUrlOf = once(async (subject): Promise<string> => {
  const { url, json } = await descriptionOf(subject)
  const interfaces = many(json.interfaces).filter((one) => isObject(one) && one.protocol === 'openrpc')
  offered(interfaces.length > 0, 'it lists no OpenRPC interface')
  const documents = interfaces.flatMap((one) => (isObject(one) && isObject(one.content) ? [one.content] : []))
  await fromDescription(url, json, async (place) => {
    const document = await fetchFrom(subject, place).catch((error: unknown) => {
      throw codeOf(error) === 'unauthorized'
        ? new NotOffered(`it is not shown to this node: ${messageOf(error)}`)
        : error
    })
    if (isObject(document)) documents.push(document)
    return document
  })
  for (const document of documents) readShape(OpenRpc, document, 'an OpenRPC document')
  const Servers = z.tuple([z.object({ url: z.url() })], z.unknown())
  const [{ url: server }] = readShape(Servers, documents[0]?.servers ?? json.servers, 'its servers')
  demand(new URL(server).origin === new URL(url).origin, `its server, ${server}, is on another host`)
  return server
})

export const description: Checks = {
  fields: {
    title: 'The description has the members that ANP requires',
    clause: 'ANP-07, the agent description',
    async run(subject) {
      const { json } = await fetchedDescription(subject)
      const wrong = Object.entries(Fields.shape).filter(
        ([name, shape]) => !shape.safeParse(json[name]).success,
      )
      demand(wrong.length === 0, `missing or not as specified: ${wrong.map(([name]) => name).join(', ')}`)
      demand(
        Object.hasOwn(json.securityDefinitions as object, json.security as string),
        'security names no definition',
      )
    },
  },
  proof: {
    title: "The description's proof holds under the DID's document",
    clause: 'ANP-07, proof',
    async run(subject) {
      const { json } = await descriptionOf(subject)
      offered(json.proof, 'it has none, which ANP allows')
      const document = await documentOf(subject)
      document.verify(json, 'the description')
    },
  },
  openrpc: {
    title: 'Each OpenRPC interface can be read by the official client',
    clause: 'ANP-07, interfaces',
    run: rpcUrlOf,
  },
  discovery: {
    title: "The domain's page of agents is a collection",
    clause: 'ANP-08, active discovery',
    async run(subject) {
      const { url } = await descriptionOf(subject)
      const page = await fetchFrom(subject, new URL(COLLECTION_PATH, url).href).catch((error: unknown) => {
        throw ['not_found', 'unauthorized'].includes(codeOf(error) ?? '')
          ? new NotOffered(messageOf(error))
          : error
      })
      readShape(Collection, page, 'the page')
    },
  },
}
