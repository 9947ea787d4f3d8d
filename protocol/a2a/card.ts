// The agent card: this node's own, and the reading of another's.
import { z } from 'zod'
import type { DidDocument } from '../../did/document.ts'
import { canonicalize, isObject, type Json, type JsonObject, parseJson } from '../../did/json.ts'
import type { Signer } from '../../did/signer.ts'
import { describeOffer } from '../openrpc.ts'
import { AnyObject, readShape } from '../shape.ts'
import type { Capability } from '../terms.ts'
import { optional, type Version, versionOf } from './objects.ts'

export const CARD_PATH = '/.well-known/agent-card.json'

/** A2A gives a skill no schemas. They travel as texts, since the SDKs drop empty members before they check a signature. */
const EXTENSION = 'urn:anp-node:a2a:skills:1'
const BINDING = 'JSONRPC'
const MODES = ['text/plain', 'application/json']

export interface Outline {
  name: string
  description: string
  /** Where requests go. */
  url: string
  keysUrl: string
  offers: Capability[]
  needsToken: boolean
}

function modesOf(schema: Json | undefined): string[] | undefined {
  if (!isObject(schema) || typeof schema.type !== 'string') return undefined
  return [schema.type === 'string' ? 'text/plain' : 'application/json']
}

function draftCard({ name, description, url, offers, needsToken }: Outline): JsonObject {
  const schemas = offers
    .filter(({ inputSchema, outputSchema }) => (inputSchema ?? outputSchema) !== undefined)
    .map(({ id, inputSchema, outputSchema }) => [id, JSON.stringify({ inputSchema, outputSchema })])
  const extension = {
    uri: EXTENSION,
    description: "Name a skill's id as skill in the message's metadata. The params give skills' JSON Schemas",
    params: schemas.length === 0 ? undefined : Object.fromEntries(schemas),
  }
  const card = {
    name,
    description,
    version: '1',
    supportedInterfaces: ['1.0', '0.3'].map((protocolVersion) => ({
      url,
      protocolBinding: BINDING,
      protocolVersion,
    })),
    capabilities: {
      streaming: true,
      pushNotifications: true,
      extendedAgentCard: true,
      extensions: [extension],
    },
    securitySchemes: { token: { httpAuthSecurityScheme: { scheme: 'Bearer' } } },
    securityRequirements: needsToken ? [{ schemes: { token: {} } }] : undefined,
    defaultInputModes: MODES,
    defaultOutputModes: MODES,
    skills: offers.map((offer) => ({
      id: offer.id,
      name: offer.name,
      description: describeOffer(offer),
      tags: offer.intentTags.length > 0 ? offer.intentTags : [offer.id],
      inputModes: modesOf(offer.inputSchema),
      outputModes: modesOf(offer.outputSchema),
    })),
  }
  return JSON.parse(JSON.stringify(card)) as JsonObject
}

/** It keeps the members of 1.0 too, since a client of that version need not say so when it asks for the card. */
function asLegacy({ securityRequirements, ...card }: JsonObject, url: string): JsonObject {
  return {
    ...card,
    protocolVersion: '0.3.0',
    url,
    preferredTransport: BINDING,
    supportsAuthenticatedExtendedCard: true,
    securitySchemes: { token: { type: 'http', scheme: 'Bearer' } },
    ...(securityRequirements !== undefined && { security: [{ token: [] }] }),
  }
}

/** The SDKs sign a card less all that is empty. */
function withoutEmpty(value: Json): Json | undefined {
  if (value === '' || value === null) return undefined
  if (typeof value !== 'object') return value
  const kept = Object.entries(value).flatMap(([name, one]): [string, Json][] => {
    const inner = withoutEmpty(one)
    return inner === undefined ? [] : [[name, inner]]
  })
  if (kept.length === 0) return undefined
  return Array.isArray(value) ? kept.map(([, one]) => one) : Object.fromEntries(kept)
}

const base64url = (text: string | Uint8Array): string => Buffer.from(text).toString('base64url')
const signedBytes = (header: string, payload: string): Buffer =>
  Buffer.from(`${header}.${base64url(payload)}`)

/** One signature is over the card as the SDKs read it, and where that differs, another over the card as it is sent. */
export async function signCard(outline: Outline, version: Version, signer: Signer): Promise<JsonObject> {
  const draft = draftCard(outline)
  const card = version === '1.0' ? draft : asLegacy(draft, outline.url)
  const header = base64url(
    JSON.stringify({ alg: 'EdDSA', typ: 'JOSE', kid: signer.keyId, jku: outline.keysUrl }),
  )
  const payloads = new Set([canonicalize(withoutEmpty(draft)), canonicalize(card)])
  const signatures = [...payloads].map(async (payload) => ({
    protected: header,
    signature: base64url(await signer.sign(signedBytes(header, payload))),
  }))
  return { ...card, signatures: await Promise.all(signatures) }
}

const Signatures = z.array(z.object({ protected: z.string(), signature: z.string() })).max(8)

/** Whether a key that the DID asserts with has signed the card. It is `undefined` if no signature names such a key. */
export function isSignedBy({ signatures, ...card }: JsonObject, signer: DidDocument): boolean | undefined {
  const verdicts = readShape(Signatures, signatures ?? [], "the card's signatures").flatMap((one) => {
    const header = parseJson(Buffer.from(one.protected, 'base64url'))
    if (!isObject(header) || typeof header.kid !== 'string' || !header.kid.startsWith(`${signer.did}#`))
      return []
    const key = signer.key(header.kid, 'assertionMethod')
    return [card, withoutEmpty(card) ?? {}].some((form) =>
      key.verify(Buffer.from(one.signature, 'base64url'), signedBytes(one.protected, canonicalize(form))),
    )
  })
  return verdicts.length === 0 ? undefined : verdicts.includes(true)
}

const Text = optional(z.string())
const Interfaces = optional(
  z.array(
    z.object({
      url: z.string(),
      protocolBinding: Text,
      transport: Text,
      protocolVersion: Text,
      tenant: Text,
    }),
  ),
)

const Card = z.object({
  name: z.string(),
  description: Text,
  supportedInterfaces: Interfaces,
  url: Text,
  preferredTransport: Text,
  protocolVersion: Text,
  additionalInterfaces: Interfaces,
  capabilities: optional(
    z.object({ extensions: optional(z.array(z.object({ uri: Text, params: optional(AnyObject) }))) }),
  ),
  skills: optional(
    z.array(z.object({ id: z.string(), description: Text, tags: optional(z.array(z.string())) })),
  ),
})

export interface RemoteCard {
  name: string
  description: string
  /** The best of its interfaces that this node speaks, if there is one. */
  endpoint: { url: string; version: Version; tenant?: string | undefined } | undefined
  skills: {
    id: string
    description: string
    tags: string[]
    inputSchema?: Json | undefined
    outputSchema?: Json | undefined
  }[]
}

export const isCard = (json: JsonObject): boolean =>
  Array.isArray(json.supportedInterfaces) || (Array.isArray(json.skills) && typeof json.url === 'string')

export function readCard(json: JsonObject): RemoteCard {
  const card = readShape(Card, json, 'the agent card', 'unsupported')
  const { url, preferredTransport = BINDING, protocolVersion = '0.3' } = card
  const interfaces = [
    ...(card.supportedInterfaces ?? []),
    ...(url === undefined ? [] : [{ url, transport: preferredTransport }]),
    ...(card.additionalInterfaces ?? []),
  ] as NonNullable<z.output<typeof Interfaces>>
  const spoken = interfaces.flatMap((one) => {
    const version = versionOf(one.protocolVersion ?? protocolVersion)
    const isRpc = (one.protocolBinding ?? one.transport)?.toUpperCase() === BINDING
    return isRpc && version !== undefined ? [{ url: one.url, version, tenant: one.tenant }] : []
  })
  const schemas = card.capabilities?.extensions?.find(({ uri }) => uri === EXTENSION)?.params ?? {}
  const skills = (card.skills ?? []).map(({ id, description = '', tags = [] }) => {
    const given = typeof schemas[id] === 'string' ? parseJson(schemas[id]) : undefined
    const { inputSchema, outputSchema } = isObject(given) ? given : ({} as JsonObject)
    return { id, description, tags, inputSchema, outputSchema }
  })
  const endpoint = spoken.find(({ version }) => version === '1.0') ?? spoken[0]
  return { name: card.name, description: card.description ?? '', endpoint, skills }
}
