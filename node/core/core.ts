import type { Home } from '../../config/home.ts'
import type { Settings } from '../../config/settings.ts'
import type { DidDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import type { Signer } from '../../did/signer.ts'
import { Api } from './api/api.ts'
import { Audit } from './audit.ts'
import { Documents } from './documents.ts'
import type { Egress } from './egress/egress.ts'
import type { EgressPolicy } from './egress/policy.ts'
import { Events } from './events.ts'
import { Gate } from './gate/gate.ts'
import { pruneNonces } from './gate/nonces.ts'
import { Intake } from './intake.ts'
import { Jobs } from './jobs.ts'
import type { Log } from './log.ts'
import { Outbox } from './outbox/outbox.ts'
import { Retention } from './retention.ts'
import { Decoder } from './store/decoder.ts'
import type { Store } from './store/store.ts'
import type { Transport } from './transport.ts'
import { Wire } from './wire.ts'
import { createTransact, type Transact } from './work.ts'
import type { Clock, Random } from './world.ts'

/** Who this node is. */
export interface Self {
  readonly did: string
  /** A did:key node has none. */
  readonly url: string | undefined
  /** The root key as a did:key, by which others can pin this node. */
  readonly rootKey: string
  readonly document: DidDocument
  readonly signer: Signer
  /** Refuses an object that this node did not sign, now or under an earlier document. */
  verifyPast(signed: JsonObject, what: string): Promise<void>
}

/** The world, as it is handed to a node. */
export interface World {
  home: Home
  settings: Settings
  self: Self
  clock: Clock
  random: Random
  log: Log
  store: Store
  policy: EgressPolicy
  egress: Egress
}

export interface Base extends World {
  jobs: Jobs
  transact: Transact
  decoder: Decoder
}

/** How the operator knows a DID: by itself, or only as one of a group such as a domain. */
export type Standing = 'named' | 'grouped' | undefined

/** What every feature stands on. It knows none of them; they register with its parts. */
export interface Core extends Base {
  retention: Retention
  intake: Intake
  audit: Audit
  events: Events
  documents: Documents
  wire: Wire
  outbox: Outbox
  gate: Gate
  api: Api
  /** Public documents by path. */
  pages: Map<string, () => Promise<string> | string>
  /** Features say here which DIDs they know. */
  acquaintances: ((did: string) => Standing)[]
  standing(did: string): Standing
}

export function createCore(world: World, transports: Transport[]): Core {
  const decoder = new Decoder()
  const base: Base = {
    ...world,
    decoder,
    jobs: new Jobs(world.clock, world.log),
    transact: createTransact(world.store, world.clock, decoder),
  }
  const acquaintances: Core['acquaintances'] = []
  const standing = (did: string): Standing => {
    let best: Standing
    for (const ask of acquaintances) if (best !== 'named') best = ask(did) ?? best
    return best
  }
  const retention = new Retention(base)
  const events = new Events(base)
  const documents = new Documents(base, (did) => standing(did) !== undefined)
  retention.add((_cutoffMs, nowMs) => pruneNonces(base, nowMs))
  retention.add((cutoffMs) => events.prune(cutoffMs))
  const core = {
    ...base,
    retention,
    intake: new Intake(base),
    audit: new Audit(base),
    events,
    documents,
    wire: new Wire(base, documents, transports),
    outbox: new Outbox(base, retention),
    api: new Api(base),
    pages: new Map(),
    acquaintances,
    standing,
  } as Core
  core.gate = new Gate(core)
  return core
}
