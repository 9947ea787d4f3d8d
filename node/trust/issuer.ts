import { type CredentialFormat, type Secured, signCredential } from '../../did/credential/index.ts'
import type { JsonObject } from '../../did/json.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { pages } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { timeOrderedId } from '../core/world.ts'
import type { Slot } from './own-lists.ts'
import type { Trust } from './trust.ts'

export type IssuedState = 'active' | 'suspended' | 'revoked'

export interface Issued {
  id: string
  type: string
  subject: string
  claims: JsonObject
  format: CredentialFormat
  validFromMs: number
  validUntilMs: number
  /** A credential without one can never be revoked. */
  slot?: Slot | undefined
  state: IssuedState
  /** As it was last signed, and by which key. */
  credential: Secured
  keyId: string
}

export type Order = Pick<Issued, 'type' | 'subject' | 'claims' | 'format'> & {
  forMs: number
  hasStatus: boolean
}

export const ISSUED_PREFIX = 'credential-issued/'
const URN = 'urn:uuid:'
const UUID = /^(?:urn:uuid:)?([0-9a-f-]{36})$/i

/** The ids sort by time, so they are their own index. */
function keyOf(id: string): string | undefined {
  const [, uuid] = UUID.exec(id) ?? []
  return uuid && ISSUED_PREFIX + uuid.toLowerCase()
}

export function noSuchCredential(id: string, verb: string): Refusal {
  return new Refusal('not_found', `this node ${verb} no credential ${quote(id)}`, {
    hint: 'See "anp-node credential list".',
  })
}

const AUDITED = { active: 'resumed', suspended: 'suspended', revoked: 'revoked' }

/** The credentials that this node has issued. They are kept for good, as their status is. */
export class Issuer {
  readonly #trust: Trust

  constructor(trust: Trust) {
    this.#trust = trust
  }

  issue({ forMs, hasStatus, ...order }: Order, by: string): Promise<Issued> {
    const { core, lists, verifier } = this.#trust
    return core.transact(async (work) => {
      const id = URN + timeOrderedId(core.random, work.now)
      // A JWT's times are whole seconds, and every format should say the same.
      const validFromMs = work.now - (work.now % 1000)
      const validUntilMs = Math.ceil((work.now + forMs) / 1000) * 1000
      const slot = hasStatus ? await lists.allocate(work) : undefined
      const issued = await this.#sign(work, {
        id,
        ...order,
        validFromMs,
        validUntilMs,
        slot,
        state: 'active',
      })
      // What no node would read must not be handed out.
      verifier.read(issued.credential)
      const { type, subject, format } = order
      work.audit('credential.issued', {
        credential: id,
        credentialType: type,
        peer: subject,
        format,
        validUntil: timestamp(validUntilMs),
        by,
      })
      return issued
    })
  }

  async find(work: Work, id: string): Promise<Issued | undefined> {
    const key = keyOf(id)
    return key === undefined ? undefined : work.get<Issued>(key)
  }

  /**
   * The credential under the node's present key and DID, with its id, status and dates unchanged. Only
   * what the store holds is signed again, so nothing that a thief made with an old key ever is.
   */
  async current(work: Work, issued: Issued): Promise<Issued> {
    const { signer, isDeactivated } = this.#trust.core.self
    const isOver = issued.state === 'revoked' || issued.validUntilMs <= work.now || isDeactivated
    if (isOver || issued.keyId === signer.keyId) return issued
    const fresh = await this.#sign(work, issued)
    work.audit('credential.reissued', { credential: issued.id, peer: issued.subject, key: fresh.keyId })
    return fresh
  }

  /** Needs no signature, so it is stored even while the signer is down. */
  setState(id: string, state: IssuedState, by: string, reason: string | undefined): Promise<Issued> {
    const { core, lists, wallet } = this.#trust
    return core.transact(async (work) => {
      const issued = await this.find(work, id)
      const held = issued === undefined ? wallet.find(id) : undefined
      if (held !== undefined) {
        throw new Refusal(
          'not_found',
          `this node only holds ${quote(id)}; it was issued by ${held.credential.issuer}`,
          {
            hint: "Run this on the issuer's node.",
          },
        )
      }
      if (issued === undefined) throw noSuchCredential(id, 'issued')
      if (issued.state === state) return issued
      if (issued.slot === undefined) {
        throw new Refusal(
          'conflict',
          `${issued.id} was issued with no status, so it cannot be ${AUDITED[state]}`,
          {
            hint: `It expires at ${timestamp(issued.validUntilMs)}. Until then, verifiers can block its subject.`,
          },
        )
      }
      if (issued.state === 'revoked') {
        throw new Refusal('conflict', `${issued.id} is revoked, which is final`, { hint: 'Issue a new one.' })
      }
      await lists.set(
        work,
        issued.slot,
        state === 'revoked' ? 'revocation' : 'suspension',
        state !== 'active',
      )
      work.put(keyOf(id) as string, { ...issued, state })
      work.audit(`credential.${AUDITED[state]}`, {
        credential: issued.id,
        credentialType: issued.type,
        peer: issued.subject,
        reason,
        by,
      })
      return { ...issued, state }
    })
  }

  /** Those whose credentials would need signing again after a change of key. */
  async holders(): Promise<Set<string>> {
    const { store, clock } = this.#trust.core
    const holders = new Set<string>()
    for await (const page of pages(store, { prefix: ISSUED_PREFIX })) {
      for (const [, text] of page) {
        const { subject, state, validUntilMs } = JSON.parse(text) as Issued
        if (state !== 'revoked' && validUntilMs > clock.now()) holders.add(subject)
      }
    }
    return holders
  }

  async #sign(work: Work, unsigned: Omit<Issued, 'credential' | 'keyId'>): Promise<Issued> {
    const { core, lists } = this.#trust
    const { did, signer } = core.self
    const { id, type, subject, claims, validFromMs, validUntilMs, slot, format } = unsigned
    const status = slot === undefined ? [] : lists.entriesOf(slot)
    const draft = {
      id,
      type,
      issuer: did,
      subject: core.lineage.latest(subject),
      claims,
      validFromMs,
      validUntilMs,
      status,
    }
    const issued = {
      ...unsigned,
      credential: await signCredential(draft, format, signer, work.now),
      keyId: signer.keyId,
    }
    work.put(keyOf(id) as string, issued)
    return issued
  }
}
