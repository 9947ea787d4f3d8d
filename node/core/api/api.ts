import { isDeepStrictEqual } from 'node:util'
import type { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { readShape } from '../../../protocol/shape.ts'
import type { Base } from '../core.ts'
import type { NodeEvent } from '../events.ts'
import type { Errands } from '../replicas/errands.ts'
import type { ByteRoute } from './bytes.ts'
import type { ForeignRoute } from './foreign.ts'
import type { Asker, Operation, Principal, Route } from './operation.ts'
import { OPERATOR, Tokens } from './tokens.ts'

const RANKS: Record<Principal['scope'], number> = { attempt: 0, agent: 1, admin: 2 }

export function requireScope({ scope }: Principal, needed: Principal['scope']): void {
  if (RANKS[scope] >= RANKS[needed]) return
  throw new Refusal('forbidden', `this needs an ${needed} token, and yours is an ${scope} token`, {
    hint: "Ask the operator, or run it with the home's own token by unsetting ANP_TOKEN.",
  })
}

/** Refuses a route that is beyond the token's scope, or that changes something where the token only reads. */
export function requireRight(
  principal: Principal,
  { route, scope, isRead }: { route: string; scope: Principal['scope']; isRead?: boolean | undefined },
): void {
  requireScope(principal, scope)
  if (principal.scope !== 'agent' || !principal.readOnly || isRead || route.startsWith('GET ')) return
  throw new Refusal('forbidden', 'this token only reads', {
    hint: 'The operator can make one without --read-only.',
  })
}

/** A route for a browser, outside /v1. It is given the bearer token, or '', and checks that itself. */
export interface PageRoute {
  route: string
  handle(token: string): Promise<Response> | Response
}

type Call = { name: string; input: unknown; principal: Principal }

type AnyOperation<Service> = Omit<Operation, 'handle'> & {
  handle(input: never, asker: Asker, service: Service): unknown
}

/** The operations of the local API. HTTP and an embedding program both call them through here. */
export class Api {
  readonly tokens: Tokens
  readonly operations = new Map<string, AnyOperation<unknown> & { route: Route; service: unknown }>()
  readonly byteRoutes = new Map<string, ByteRoute>()
  readonly foreignRoutes: ForeignRoute[] = []
  readonly pageRoutes: PageRoute[] = []
  /** Features that issue tokens of their own recognise them here. */
  readonly authenticators: ((token: string) => Promise<Principal | undefined>)[] = []
  /** Each must agree before a principal is shown an event. */
  readonly eventFilters: ((principal: Principal, event: NodeEvent) => boolean)[] = []
  /** Set once the listener is bound. */
  url = ''
  /** The operations that rest on what only the keeper has in memory. */
  readonly keepers = new Set<string>()
  readonly #stopped: AbortSignal
  readonly #base: Base
  readonly #askKeeper: (call: Call, signal?: AbortSignal, isRead?: boolean) => Promise<unknown>

  constructor(base: Base, errands: Errands) {
    this.#base = base
    this.#askKeeper = errands.define('operation', ({ name, input, principal }: Call, signal) =>
      this.invoke(name, input, {
        principal: isDeepStrictEqual(principal, OPERATOR) ? OPERATOR : principal,
        signal,
      }),
    )
    this.tokens = new Tokens(base)
    this.#stopped = base.jobs.signal
  }

  add<Service>(operations: Record<string, AnyOperation<Service>>, service: Service): void {
    for (const [name, operation] of Object.entries(operations))
      this.operations.set(name, { ...operation, service })
  }

  addBytes<Input extends z.ZodObject>(name: string, route: ByteRoute<Input>): void {
    this.byteRoutes.set(name, route)
  }

  /** A request sees all that any replica acknowledged before it. A node must answer these two while its store is down. */
  async catchUp(name?: string): Promise<void> {
    const synced = this.#base.replicas.sync()
    await (name === 'node.status' || name === 'node.stop' ? synced?.catch(() => {}) : synced)
  }

  async authenticate(token: string | undefined): Promise<Principal> {
    if (token !== undefined) {
      let principal = this.tokens.find(token)
      for (const authenticator of this.authenticators) principal ??= await authenticator(token)
      if (principal !== undefined) return principal
    }
    throw new Refusal(
      'unauthorized',
      token === undefined ? 'no token was given' : 'the token is unknown, revoked or spent',
      {
        hint: 'Send "Authorization: Bearer <token>", with one from "anp-node token create".',
      },
    )
  }

  async invoke(name: string, input: unknown, asker: Asker): Promise<unknown> {
    const operation = this.operations.get(name)
    if (operation === undefined) throw new Error(`there is no operation ${name}`)
    if (this.#stopped.aborted)
      throw new Refusal('unavailable', 'the node has stopped', {
        hint: 'Start it again: it keeps its tasks.',
      })
    requireRight(asker.principal, operation)
    const given = readShape(operation.input, input, 'the request')
    if (this.#base.replicas.isKeeper || !this.keepers.has(name))
      return operation.handle(given as never, asker, operation.service)
    return this.#askKeeper(
      { name, input, principal: asker.principal },
      asker.signal,
      operation.route.startsWith('GET '),
    )
  }
}
