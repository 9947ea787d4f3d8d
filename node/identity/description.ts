import { canonicalize, type Json, type JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import type { Ask } from '../../protocol/credential-rule.ts'
import { DIRECT_PROFILE, DIRECT_SEND } from '../../protocol/direct.ts'
import { SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { NEGOTIATION_PROFILE } from '../../protocol/negotiation.ts'
import { TASK_PROFILE } from '../../protocol/task.ts'
import type { Capability } from '../../protocol/terms.ts'
import type { Core } from '../core/core.ts'
import { MESSAGE_SERVICE } from '../core/transport.ts'
import type { Work } from '../core/work.ts'
import { DESCRIPTION_PATH } from './own-document.ts'

export const TASK_INTERFACE = 'interface.tasks'

/** A caller who has signed, with the credentials that it showed and the work of its request. */
export interface Visit {
  caller: string
  shown: Json[] | undefined
  work: Work
}

export interface Listing {
  capabilities: Capability[]
  /** Credentials that would show the caller more. */
  asks: Ask[]
}

/** The node's signed ad.json. */
export class Description {
  /** What to list for a caller, or for the public. The feature that owns offers sets this. */
  list: (visit?: Visit) => Promise<Listing> = async () => ({ capabilities: [], asks: [] })
  /** Features add here the other ways in that they serve. */
  readonly interfaces: (() => JsonObject[])[] = []
  readonly #core: Core
  #public: { capabilities: Capability[]; keyId: string; signed: Promise<JsonObject> } | undefined

  constructor(core: Core) {
    this.#core = core
  }

  /** For when the node's name or description has changed. */
  forget(): void {
    this.#public = undefined
  }

  /** Anyone can ask for it, so it is signed once for each set of offers. */
  async for(visit?: Visit): Promise<JsonObject> {
    const { capabilities, asks } = await this.list(visit)
    const { self, clock } = this.#core
    const { keyId } = self.signer
    const last = this.#public
    const same =
      last?.keyId === keyId && last.capabilities.length === capabilities.length && asks.length === 0
    if (same && capabilities.every((one, at) => one === last.capabilities[at])) return last.signed
    const draft = this.#draft(capabilities)
    if (asks.length > 0) draft.x_required = asks
    const signed = addProof(draft, self.signer, clock.now())
    if (visit === undefined) this.#public = { capabilities, keyId, signed }
    return signed.catch((error: unknown) => {
      if (this.#public?.signed === signed) this.#public = undefined
      throw error
    })
  }

  /** About how many bytes a description of these capabilities takes. */
  sizeWith(capabilities: Capability[]): number {
    return Buffer.byteLength(canonicalize(this.#draft(capabilities)))
  }

  #draft(capabilities: Capability[]): JsonObject {
    const { self, settings } = this.#core
    const endpoint = { protocol: 'ANP', binding: 'jsonrpc-2.0', url: self.document.service(MESSAGE_SERVICE) }
    return {
      protocolType: 'ANP',
      protocolVersion: '1.0.0',
      type: 'AgentDescription',
      url: self.url && self.url + DESCRIPTION_PATH,
      did: self.did,
      name: settings.name,
      description: settings.description,
      securityDefinitions: { didwba_sc: { scheme: 'didwba', in: 'header', name: 'Authorization' } },
      security: 'didwba_sc',
      capabilities,
      interfaces: [
        {
          id: 'interface.negotiation',
          type: 'MetaProtocolInterface',
          description: 'Finds an offer for a need, and agrees its terms',
          ...endpoint,
          profile: NEGOTIATION_PROFILE,
          methods: ['anp.get_capabilities', 'anp.negotiate'],
          securityProfiles: [SECURITY_PROFILE],
          negotiates: ['capabilities', 'terms'],
        },
        {
          id: TASK_INTERFACE,
          type: 'StructuredInterface',
          description: 'Runs an offer as a durable task with a signed receipt',
          ...endpoint,
          profile: TASK_PROFILE,
          securityProfiles: [SECURITY_PROFILE],
          capabilityRefs: capabilities.map(({ id }) => id),
        },
        {
          id: 'interface.messages',
          type: 'StructuredInterface',
          description: 'Takes text, JSON and files into the inbox',
          ...endpoint,
          profile: DIRECT_PROFILE,
          methods: [DIRECT_SEND],
          securityProfiles: [SECURITY_PROFILE],
        },
        ...this.interfaces.flatMap((list) => list()),
      ],
    } as JsonObject
  }
}
