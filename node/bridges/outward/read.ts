// Reads what a URL serves as an agent card or an ad.json.
import { isDid } from '../../../did/did.ts'
import { isObject, type Json, type JsonObject, many } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { CARD_PATH, isCard, readCard } from '../../../protocol/a2a/card.ts'
import { readMethods, WAIT_METHOD } from '../../../protocol/openrpc.ts'
import { TASK_PROFILE } from '../../../protocol/task.ts'
import { DESCRIPTION_PATH } from '../../identity/index.ts'
import { isSameOrigin, linkIn, type Remote, type RemoteOffer, toName } from './remote.ts'

export type Fetch = (url: string) => Promise<Json>

/** OpenANP can give each method a document of its own. */
const MAX_INTERFACE_READS = 64
/** The skill of a card that lists none. */
const ANY_MESSAGE = 'message'

const textOf = (value: Json | undefined): string => (typeof value === 'string' ? value : '')
const interfacesOf = (json: JsonObject): JsonObject[] =>
  many(json.interfaces ?? json['ad:interfaces']).filter(isObject)

export const isNode = (json: JsonObject): boolean =>
  interfacesOf(json).some(({ profile }) => profile === TASK_PROFILE)

/** The places under a bare URL where a description may lie, after the URL itself. */
export function placesAt(url: string): string[] {
  const base = url.replace(/\/$/, '')
  return base.endsWith('.json') ? [url] : [url, base + CARD_PATH, base + DESCRIPTION_PATH]
}

export async function findDescription(
  places: string[],
  fetch: Fetch,
): Promise<{ url: string; json: JsonObject }> {
  let first: Refusal | undefined
  for (const url of places) {
    try {
      const json = await fetch(url)
      if (isObject(json) && (isCard(json) || interfacesOf(json).length > 0)) return { url, json }
      throw new Refusal(
        'unsupported',
        `${url} is neither an agent description with interfaces nor an agent card`,
      )
    } catch (error) {
      if (!(error instanceof Refusal) || error.retryable || error.code === 'forbidden') throw error
      if (first?.code !== 'unauthorized' && (first === undefined || error.code === 'unauthorized'))
        first = error
    }
  }
  const {
    code,
    message,
    hint = "Give the URL of the agent's ad.json or of its agent card.",
  } = first as Refusal
  throw new Refusal(code, message, { hint })
}

export function fromCard(url: string, json: JsonObject): Remote {
  const { name, description, endpoint: given, skills } = readCard(json)
  if (given === undefined)
    throw new Refusal(
      'unsupported',
      `${url} has no JSON-RPC interface of A2A 1.0 or 0.3, and no other is spoken here`,
    )
  const endpoint = { ...given, url: linkIn(url, given.url) }
  const offers = (skills.length > 0 ? skills : [{ id: ANY_MESSAGE, description, tags: [] }]).map(
    (skill): RemoteOffer => ({
      ...skill,
      id: toName(skill.id),
      name: skill.id,
      isExact: false,
      url: endpoint.url,
    }),
  )
  return { url, protocol: 'a2a', name, description, isNode: false, endpoint, offers }
}

export async function fromDescription(url: string, json: JsonObject, fetch: Fetch): Promise<Remote> {
  const offers: RemoteOffer[] = []
  const documents = interfacesOf(json).filter(({ protocol }) => textOf(protocol).toLowerCase() === 'openrpc')
  if (documents.length === 0)
    throw new Refusal('unsupported', `${url} lists no OpenRPC interface, and no other is spoken here`)
  // What this node signs, it signs as itself. A description must not be able to aim that at a third party.
  const own = (link: Json | undefined): string => {
    const found = linkIn(url, link)
    if (isSameOrigin(found, url)) return found
    throw new Refusal('forbidden', `${url} points to ${new URL(found).origin}, for which it cannot speak`, {
      hint: 'Give the URL of a description that lies on that host.',
    })
  }
  for (const one of documents.slice(0, MAX_INTERFACE_READS)) {
    const document = [one.content, one.definition].find(isObject) ?? (await fetch(own(one.url)))
    if (!isObject(document)) throw new Refusal('unsupported', `an interface of ${url} is no OpenRPC document`)
    for (const { server, ...method } of readMethods(document, json.servers)) {
      if (method.name !== WAIT_METHOD)
        offers.push({ ...method, id: toName(method.name), tags: [], url: own(server) })
    }
  }
  const did = [json.did, json.identifier].find(isDid)
  const { name, description } = json
  return {
    url,
    protocol: 'anp',
    name: textOf(name),
    description: textOf(description),
    did,
    isNode: isNode(json),
    offers,
  }
}
