import type { Json, JsonObject } from '../../did/json.ts'
import type { Core } from '../core/core.ts'
import type { Method } from '../core/gate/method.ts'
import type { Identity } from '../identity/index.ts'
import type { Tasks } from '../tasks/index.ts'
import type { Trust } from '../trust/index.ts'
import type { Access } from './access.ts'
import type { Voucher } from './asker.ts'
import type { Feed } from './feed.ts'
import type { Following } from './following.ts'
import type { Memberships } from './member/memberships.ts'
import type { Review } from './review.ts'

/** The parts of this feature, as each of them and the later features see the others. */
export interface Directory {
  core: Core
  identity: Identity
  trust: Trust
  tasks: Tasks
  access: Access
  feed: Feed
  following: Following
  review: Review
  memberships: Memberships
  /** Whether this node is a directory itself. */
  readonly isHost: boolean
  /** The DIDs of the directories that this node uses, with its own if it is one. */
  used(): string[]
  /** Puts a question of the directory profile to one of them, showing the credentials that it asks for. */
  ask(directory: string, method: string, body: JsonObject): Promise<Json>
  /** The credentials by which this node got into the directories that it has joined. */
  vouchers(): Voucher[]
  /** Serves a method if this node is a directory, to others and to its own `ask`. */
  addMethod<Input, Service, Stored extends Json>(
    method: Method<Input, Service, Stored>,
    service: Service,
  ): void
  /** Begins its work in the background. */
  start(): void
}
