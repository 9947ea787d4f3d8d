import type { Credential } from '../../did/credential/index.ts'
import { type Json, type JsonObject, parseJson } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import type { Ask } from '../../protocol/credential-rule.ts'
import { type Envelope, SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { DIRECTORY_PROFILE } from '../../protocol/listing.ts'
import { readShape } from '../../protocol/shape.ts'
import type { Method } from '../core/gate/method.ts'
import { Table } from '../core/store/table.ts'
import type { Directory } from './directory.ts'

/** A held credential that a joined directory asked for, and the type that it asked for it by. */
export interface Voucher {
  type: string
  issuer: string
  credential: Credential
}

/** A directory is asked before it is joined, so what it wanted is kept for a while either way. */
const UNJOINED_MS = 3_600_000

/** Calls directories: others over the wire, and this node's own without it. */
export class Asker {
  readonly #directory: Directory
  readonly #own = new Map<string, (body: JsonObject) => Promise<Json>>()
  /** What each directory last asked to see. Showing it unasked spares a trip, and a refusal in its audit log. */
  readonly #wants = new Table<{ did: string; asks: Ask[]; atMs: number }>('directory-asks/')

  constructor(directory: Directory) {
    this.#directory = directory
  }

  async load(): Promise<void> {
    const { core } = this.#directory
    await this.#wants.load(core.store)
    core.retention.add(async (_cutoffMs, nowMs) => {
      const { memberships, following } = this.#directory
      for (const { did, atMs } of this.#wants.all()) {
        if (nowMs > atMs + UNJOINED_MS && !memberships.find(did) && !following.find(did))
          await core.transact((work) => work.delete(this.#wants.keyOf(did)))
      }
    })
  }

  vouchers(): Voucher[] {
    const { memberships, trust } = this.#directory
    const joined = memberships.table.all().filter(({ use }) => use !== 'none')
    return joined
      .flatMap(({ did }) => this.#asksOf(did))
      .flatMap((ask) => {
        const handles = trust.wallet.select([ask])
        const held = trust.wallet.all().filter(({ handle }) => handles.includes(handle))
        return held.map(({ credential }) => ({ type: ask.type, issuer: credential.issuer, credential }))
      })
  }

  addMethod<Input, Service, Stored extends Json>(
    method: Method<Input, Service, Stored>,
    service: Service,
  ): void {
    const { core, isHost } = this.#directory
    if (!isHost) return
    core.gate.add(method, service)
    this.#own.set(method.name, async (body) => {
      const meta = { profile: DIRECTORY_PROFILE, security_profile: SECURITY_PROFILE }
      const envelope: Envelope = { method: method.name, meta, body }
      const input = readShape(method.input, body, 'the body')
      const received = { text: '', json: null }
      const call = { caller: core.self.document, known: true, input, envelope, received, meaning: '' }
      const stored = await core.transact((work) => method.handle(call, work, service))
      return method.answer === undefined ? stored : parseJson(await method.answer(call, stored, service))
    })
  }

  async ask(to: string, method: string, given: JsonObject): Promise<Json> {
    const { core, trust, identity } = this.#directory
    if (core.lineage.same(to, core.self.did)) {
      const answer = this.#own.get(method)
      if (answer !== undefined) return answer(given)
      throw new Refusal('unsupported', 'this node is not a directory')
    }
    identity.peers.checkUnblocked(to)
    const credentials = trust.wallet.secured(trust.wallet.select(this.#asksOf(to)))
    const body = credentials.length === 0 ? given : { ...given, credentials }
    const { result, shown, asks } = await trust.presenter.call({
      to,
      method,
      profile: DIRECTORY_PROFILE,
      body,
    })
    if (shown.length > 0) {
      const did = core.lineage.latest(to)
      await core.transact((work) => work.put(this.#wants.keyOf(did), { did, asks, atMs: work.now }))
    }
    return result
  }

  #asksOf(did: string): Ask[] {
    const names = this.#directory.core.lineage.namesOf(did)
    return names.map((name) => this.#wants.get(name)).find((one) => one !== undefined)?.asks ?? []
  }
}
