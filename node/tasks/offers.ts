import type { Json, JsonObject } from '../../did/json.ts'
import { isCredentialRule } from '../../protocol/credential-rule.ts'
import { ANYONE, matches } from '../../protocol/rules.ts'
import { type Capability, conditionsOf, toSpan } from '../../protocol/terms.ts'
import type { Standing } from '../core/core.ts'
import { Table } from '../core/store/table.ts'
import type { Peers } from '../identity/index.ts'

/** One tool, operation or skill of a service that the operator wrapped. */
export interface Wrapped {
  type: 'mcp' | 'openapi' | 'a2a'
  /** The name under which it was added, with the service's others. */
  group: string
  /** The command, or the URL of the service's description. */
  source: string
  operation: string
  /** Where its requests go, unless it is a command. */
  url?: string | undefined
  /** All else that it takes to call it. That may hold secrets, so nobody is shown it. */
  call: JsonObject
}

export const isWrapped = (handler: HandlerSpec): handler is Wrapped => 'group' in handler

/** Where the handler listens, if it is a server. */
export const urlOf = (handler: HandlerSpec | undefined): string | undefined =>
  handler !== undefined && 'url' in handler ? handler.url : undefined

export type HandlerSpec =
  | Wrapped
  | { type: 'exec'; command: string; cwd?: string | undefined; user?: string | undefined }
  | { type: 'webhook'; url: string; secret: string }
  | { type: 'pull' }
  | { type: 'function' }

export interface OfferRecord {
  name: string
  description: string
  tags: string[]
  inputSchema?: Json | undefined
  outputSchema?: Json | undefined
  price: string
  timeoutMs: number
  deadlineMs: number
  attempts: number
  concurrency: number
  unlisted: boolean
  allow: string[]
  handler: HandlerSpec
}

/** An offer, with what is derived from it for each request worked out once. */
export interface Offer extends OfferRecord {
  capability: Capability
  conditions: ReturnType<typeof conditionsOf>
  credentialRules: string[]
}

export function deriveOffer(record: OfferRecord): Offer {
  const { name, description, tags, price, deadlineMs, inputSchema, outputSchema } = record
  const capability: Capability = {
    id: name,
    name,
    description,
    intentTags: tags,
    requiresHumanAuthorization: false,
    price,
    deadline: toSpan(deadlineMs),
    inputSchema,
    outputSchema,
  }
  return {
    ...record,
    capability,
    conditions: conditionsOf(capability),
    credentialRules: record.allow.filter(isCredentialRule),
  }
}

/** What this node's agent provides, and to whom. */
export class Offers {
  readonly table = new Table<OfferRecord>('offer/')
  #byName = new Map<string, Offer>()
  #rules = new Set<string>()
  #domains: string[] = []

  constructor(peers: Peers) {
    this.table.onChange((changed) => {
      const derive = (record: OfferRecord): Offer =>
        (record !== changed && this.get(record.name)) || deriveOffer(record)
      const all = this.table.all().sort((a, b) => (a.name < b.name ? -1 : 1))
      this.#byName = new Map(all.map((record) => [record.name, derive(record)]))
      this.#rules = new Set(all.flatMap(({ allow }) => allow).filter((rule) => rule !== ANYONE))
      this.#domains = [...this.#rules].filter((rule) => rule.startsWith('domain:'))
      for (const rule of changed?.allow ?? []) peers.trust(rule)
    })
  }

  get(name: string): Offer | undefined {
    return this.#byName.get(name)
  }

  all(): Offer[] {
    return [...this.#byName.values()]
  }

  standing(did: string): Standing {
    if (this.#rules.has(did)) return 'named'
    return this.#domains.some((rule) => matches(rule, did)) ? 'grouped' : undefined
  }
}
