import type { Home } from '../../config/home.ts'
import type { Settings } from '../../config/settings.ts'
import type { DidDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import type { Signer } from '../../did/signer.ts'
import { Api } from './api/api.ts'
import { Audit } from './audit.ts'
import { Blobs } from './blobs.ts'
import type { Bucket } from './buckets/bucket.ts'
import { Documents } from './documents.ts'
import type { Egress } from './egress/egress.ts'
import type { EgressPolicy } from './egress/policy.ts'
import type { FindEndpoint } from './endpoint.ts'
import { Events } from './events.ts'
import { Gate } from './gate/gate.ts'
import { pruneNonces } from './gate/nonces.ts'
import { Intake } from './intake.ts'
import { Jobs } from './jobs.ts'
import { Lineage } from './lineage.ts'
import type { Log } from './log.ts'
import { Meters } from './meters.ts'
import { Outbox } from './outbox/outbox.ts'
import { P2p } from './p2p/p2p.ts'
import type { Page, PageRequest } from './public-app.ts'
import { Errands } from './replicas/errands.ts'
import type { Replicas } from './replicas/replicas.ts'
import { Retention } from './retention.ts'
import { Decoder } from './store/decoder.ts'
import type { Store } from './store/store.ts'
import { Suspension } from './suspension.ts'
import type { ServeTransfer } from './transfer.ts'
import type { Transport } from './transport.ts'
import { Wire } from './wire.ts'
import { createTransact, type Transact } from './work.ts'
import type { Clock, Random } from './world.ts'

/** Who this node is. A rotation or a move changes it while the node runs, so read its members together. */
export interface Self {
  readonly did: string
  /** A did:key node has none. */
  readonly url: string | undefined
  readonly formerUrls: readonly string[]
  /** The root key as a did:key, by which others can pin this node. */
  readonly rootKey: string
  readonly document: DidDocument
  readonly signer: Signer
  readonly isDeactivated: boolean
  /** Refuses an object that this node did not sign, now or under an earlier key or DID. */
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
  replicas: Replicas
  /** Where the blobs are kept. */
  bucket: Bucket
  policy: EgressPolicy
  egress: Egress
  serviceEgress?: Egress | undefined
}

export interface Base extends World {
  jobs: Jobs
  transact: Transact
  decoder: Decoder
  lineage: Lineage
  meters: Meters
}

/** How the operator knows a DID: by itself, or only as one of a group such as a domain. */
export type Standing = 'named' | 'grouped' | undefined

/** What every feature stands on. It knows none of them; they register with its parts. */
export interface Core extends Base {
  errands: Errands
  suspension: Suspension
  retention: Retention
  intake: Intake
  audit: Audit
  blobs: Blobs
  events: Events
  documents: Documents
  wire: Wire
  outbox: Outbox
  gate: Gate
  api: Api
  p2p: P2p
  /** The feature that keeps files sets this. */
  serveTransfer: ServeTransfer
  /** Features say here why the node is degraded, if it is. */
  troubles: (() => string | undefined)[]
  /** Features say here which public documents they serve. */
  pages: ((request: PageRequest) => Page | undefined)[]
  /** Features say here which other public requests they answer. */
  endpoints: FindEndpoint[]
  /** Features say here which DIDs they know. */
  acquaintances: ((did: string) => Standing)[]
  standing(did: string): Standing
}

export function createCore(world: World, transports: Transport[]): Core {
  const [decoder, meters] = [new Decoder(), new Meters()]
  const base: Base = {
    ...world,
    decoder,
    meters,
    lineage: new Lineage(),
    jobs: new Jobs(world.clock, world.log),
    transact: createTransact(world.store, world.clock, decoder, (seconds) => meters.commits.observe(seconds)),
  }
  const acquaintances: Core['acquaintances'] = []
  const standing = (did: string): Standing => {
    let best: Standing
    for (const name of base.lineage.namesOf(did)) {
      for (const ask of acquaintances) if (best !== 'named') best = ask(name) ?? best
    }
    return best
  }
  const errands = new Errands(base)
  const retention = new Retention(base)
  const events = new Events(base)
  const documents = new Documents(base, (did) => standing(did) !== undefined)
  retention.add((_cutoffMs, nowMs) => pruneNonces(base, nowMs))
  retention.add((cutoffMs) => events.prune(cutoffMs))
  const core = {
    ...base,
    errands,
    suspension: new Suspension(),
    retention,
    intake: new Intake(base),
    audit: new Audit(base),
    blobs: new Blobs(base),
    events,
    documents,
    outbox: new Outbox(base, retention),
    api: new Api(base, errands),
    pages: [] as Core['pages'],
    endpoints: [] as Core['endpoints'],
    serveTransfer: (async () => ({ status: 404, headers: {} })) as ServeTransfer,
    troubles: [] as Core['troubles'],
    acquaintances,
    standing,
  } as Core
  core.p2p = new P2p(core)
  core.wire = new Wire(base, documents, transports)
  core.gate = new Gate(core)
  core.blobs.clearPartial()
  return core
}
