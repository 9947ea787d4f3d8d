import { LRUCache } from 'lru-cache'
import { type Json, type JsonObject, parseJson } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { type Envelope, SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { DIRECTORY_PROFILE } from '../../protocol/listing.ts'
import { readShape } from '../../protocol/shape.ts'
import type { Method } from '../core/gate/method.ts'
import type { Directory } from './directory.ts'

/** Calls directories: others over the wire, and this node's own without it. */
export class Asker {
  readonly #directory: Directory
  readonly #own = new Map<string, (body: JsonObject) => Promise<Json>>()
  /** What each directory last asked to see. Showing it unasked spares a trip, and a refusal in its audit log. */
  readonly #shown = new LRUCache<string, string[]>({ max: 1000 })

  constructor(directory: Directory) {
    this.#directory = directory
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
    const credentials = trust.wallet.secured(this.#shown.get(to) ?? [])
    const body = credentials.length === 0 ? given : { ...given, credentials }
    const { result, shown } = await trust.presenter.call({ to, method, profile: DIRECTORY_PROFILE, body })
    if (shown.length > 0) this.#shown.set(to, shown)
    return result
  }
}
