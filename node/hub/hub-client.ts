import type { Json, JsonObject } from '../../did/json.ts'
import { isFounder } from '../../did/place.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Signer } from '../../did/signer.ts'
import { MAX_SUCCESSIONS } from '../../did/succession.ts'
import { isUnadmitted, WireRefusal } from '../../protocol/errors.ts'
import { APPLY, type Claim, Holding, HUB_PROFILE, PUBLISH, placeAt } from '../../protocol/hub.ts'
import { readShape } from '../../protocol/shape.ts'
import type { Outgoing } from '../core/wire.ts'
import { type Identity, keysOf } from '../identity/index.ts'
import type { Invitation } from './invitation.ts'

export interface HostedPage {
  path: string
  content: JsonObject
}

/** This node's calls to the hub of one place. */
export class HubClient {
  readonly url: string
  readonly hub: string
  readonly #id: string
  readonly #identity: Identity

  constructor(identity: Identity, url: string) {
    const { hub, id } = placeAt(url) as { hub: string; id: string }
    this.url = url
    this.hub = hub
    this.#id = id
    this.#identity = identity
    identity.peers.trust(hub)
  }

  /** From the root that the place is named for, or from further back if peers may ask for that. */
  claim(): Claim {
    const { document, last = document, former = [] } = this.#identity.own.published
    const first = former.findIndex(({ did }) => isFounder(did, this.#id))
    const from = Math.min(first < 0 ? former.length : first, Math.max(0, former.length - MAX_SUCCESSIONS))
    return { url: this.url, document: last, former: former.slice(from).map((one) => one.document) }
  }

  /** As its root, since the hub cannot resolve a DID that it does not serve yet. */
  async apply(invitation?: Invitation): Promise<void> {
    const { own, ask, peers, core } = this.#identity
    if (invitation?.did !== undefined && !core.lineage.same(invitation.did, await peers.didAt(this.hub)))
      throw new Refusal('wrong_recipient', `the invitation is from ${invitation.did}, who is not there`)
    const body = { ...this.claim(), ...(invitation !== undefined && { invitation: invitation.secret }) }
    const isRootAtHand = own.keyring.current.root.place === undefined
    try {
      await this.#call(ask, { method: APPLY, body, as: this.#keyName(isRootAtHand ? 'root' : 'signing') })
    } catch (error) {
      if (!isUnadmitted(error) || own.url === this.url) throw error
      // One that has yet to move can show its domain, which a rule may name.
      await this.#call(ask, { method: APPLY, body }).catch(() => Promise.reject(error as Error))
    }
  }

  /** As its signing key, which the hub finds in the document. Returns the digests of what the hub now serves. */
  async publish(claim: Claim, pages: HostedPage[]): Promise<Record<string, string>> {
    const { wire } = this.#identity.core
    const body = { ...claim, pages } as unknown as JsonObject
    const outgoing = { method: PUBLISH, body, as: this.#keyName('signing') }
    const answer = await this.#call((whole) => wire.call(whole), outgoing)
    return readShape(Holding, answer, "the hub's answer").pages
  }

  /** A failure, with its cure. The command is made here, so that a hub cannot put words in it. */
  explain(error: Refusal): Refusal {
    const { code, message } = error
    const { rootKey } = this.#identity.own
    if (isUnadmitted(error)) {
      const why = error.retryable ? '' : `: ${message}`
      return new Refusal(code, `the hub ${this.hub} does not admit this node${why}`, {
        hint: `Its operator must run: anp-node hub admit ${rootKey}`,
      })
    }
    if (error instanceof WireRefusal && code === 'unsupported') {
      return new Refusal(code, `${this.hub} is not a hub`, {
        hint: `Its operator must put ${rootKey} in the setting hub.allow, in anp-node.yaml, and restart it. If you meant another hub, run "anp-node move --via URL".`,
      })
    }
    return new Refusal(code, `cannot publish at the hub ${this.hub}: ${message}`, {
      hint: error.hint,
    })
  }

  /** By the document, since in the middle of a rotation the keyring is a step behind it. */
  #keyName(role: 'root' | 'signing'): Outgoing['as'] {
    const { keyring, published } = this.#identity.own
    const publicKey = keysOf(published.document)[role]
    const did = `did:key:${publicKey}`
    return { did, signer: keyring.signer(role, publicKey, `${did}#${publicKey}`) as Signer }
  }

  async #call(
    send: (outgoing: Outgoing) => Promise<Json>,
    outgoing: Pick<Outgoing, 'method' | 'body' | 'as'>,
  ): Promise<Json> {
    const { peers } = this.#identity
    try {
      return await send({ ...outgoing, to: await peers.didAt(this.hub), profile: HUB_PROFILE })
    } catch (error) {
      // A hub that lost its home comes back under another DID.
      if (!isUnadmitted(error)) peers.locator.forget(this.hub)
      throw error
    }
  }
}
