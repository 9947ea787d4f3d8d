import type { ROUTES } from '../../../client/calls.ts'
import type { Daemon, Sandbox } from '../../support/processes.ts'

type Name = keyof typeof ROUTES

/** What a feature needs to show that its routes meet the OpenAPI document. */
export interface Context {
  sandbox: Sandbox
  requester: Daemon
  worker: Daemon
  /** Calls a route by plain HTTP, and checks the request and the answer against their schemas. */
  call: (node: Daemon, name: Name, member?: string, body?: object, query?: string) => Promise<any>
  /** Counts a route whose body is bytes, which the feature has called itself. */
  saw: (name: Name) => void
}
