import { LRUCache } from 'lru-cache'
import type { JsonObject } from '../../../did/json.ts'
import { CARD_PATH, signCard } from '../../../protocol/a2a/card.ts'
import { VERSION_HEADER, type Version, versionOf } from '../../../protocol/a2a/objects.ts'
import { ANYONE } from '../../../protocol/rules.ts'
import type { Core } from '../../core/core.ts'
import type { Answer, Endpoint } from '../../core/endpoint.ts'
import type { Offer, Tasks } from '../../tasks/index.ts'
import { JSON_TYPE } from '../inward/door.ts'

const A2A_PATH = '/a2a'
const KEYS_PATH = '/a2a-keys.json'

const MAX_KEPT = 64

export const describeCard = (url: string): JsonObject => ({
  id: 'interface.a2a',
  type: 'StructuredInterface',
  protocol: 'A2A',
  description: 'Runs a free offer as an A2A task, with no terms or receipt',
  url: url + CARD_PATH,
})

const json = (value: unknown): Answer => ({
  status: 200,
  headers: { ...JSON_TYPE, 'cache-control': 'no-cache', vary: VERSION_HEADER },
  body: JSON.stringify(value),
})

/** This node's agent cards: one of all its offers, and one of each, for a client that cannot name a skill. */
export class Cards {
  readonly #core: Core
  readonly #tasks: Tasks
  // Anyone can ask for one, and the signer may be a device or a service.
  readonly #signed = new LRUCache<string, Promise<JsonObject>>({ max: MAX_KEPT })

  constructor(tasks: Tasks) {
    this.#core = tasks.core
    this.#tasks = tasks
    tasks.offers.table.onChange(() => this.#signed.clear())
  }

  /** `reader` is also shown the unlisted offers that admit it. */
  for(version: Version, skill: string | undefined, reader?: string): Promise<JsonObject> {
    const { self, settings } = this.#core
    const { offers: all, peers } = this.#tasks
    const isShown = ({ name, unlisted, allow }: Offer): boolean =>
      (skill ?? name) === name && (!unlisted || (reader !== undefined && peers.admits(allow, reader)))
    const offers = all.all().filter(isShown)
    const one = skill === undefined ? undefined : offers[0]
    const key = [self.signer.keyId, self.url, version, skill, ...offers.map(({ name }) => name)].join(' ')
    let card = this.#signed.get(key)
    if (card === undefined) {
      const outline = {
        name: one === undefined ? settings.name : `${settings.name}: ${one.name}`,
        description: one?.description || settings.description,
        url: self.url + A2A_PATH + (skill === undefined ? '' : `/${skill}`),
        keysUrl: self.url + KEYS_PATH,
        offers: offers.map(({ capability }) => capability),
        needsToken: !offers.some(({ allow }) => allow.includes(ANYONE)),
      }
      card = signCard(outline, version, self.signer)
      this.#signed.set(key, card)
      card.catch(() => this.#signed.delete(key))
    }
    return card
  }

  find(path: string): Endpoint | undefined {
    if (path === KEYS_PATH) return async () => json({ keys: [this.#key()] })
    if (!path.endsWith(CARD_PATH)) return undefined
    const before = path.slice(0, -CARD_PATH.length)
    const skill = before.startsWith(`${A2A_PATH}/`) ? before.slice(A2A_PATH.length + 1) : undefined
    const isOurs =
      skill === undefined
        ? ['', A2A_PATH].includes(before)
        : this.#tasks.offers.get(skill)?.unlisted === false
    if (!isOurs) return undefined
    return async ({ headers }) =>
      json(await this.for(versionOf(headers.get(VERSION_HEADER) ?? '') ?? '0.3', skill))
  }

  #key(): object {
    const { document, signer } = this.#core.self
    return {
      ...document.key(signer.keyId, 'assertionMethod').jwk,
      kid: signer.keyId,
      alg: 'EdDSA',
      use: 'sig',
    }
  }
}
