import { type Calls, createCalls } from '../client/calls.ts'
import { type Delegated, type DelegateOptions, delegateWith, type HireOptions } from '../client/delegate.ts'
import type { TaskFileCalls } from '../client/task-files.ts'
import type { Json } from '../did/json.ts'
import { messageOf } from '../did/refusal.ts'
import { OPERATOR } from './core/api/tokens.ts'
import { backoffMs, sleep } from './core/world.ts'
import { type OpenHome, openHome } from './open-home.ts'
import type { NodeOptions } from './options.ts'
import { type Run, run } from './run.ts'
import {
  embeddedFiles,
  type FunctionHandler,
  type OfferOptions,
  type OfferView,
  type Task,
} from './tasks/index.ts'

export interface AnpNode {
  /** It changes with a new root or a move, as `url` does with the latter. */
  readonly did: string
  /** A did:key node has none. */
  readonly url: string | undefined
  /** There is none with `listen: false`. */
  readonly apiUrl: string | undefined
  /** Where others can dial it on libp2p. */
  readonly multiaddrs: string[]
  /** Uploads, reads and saves the files of tasks. */
  readonly files: TaskFileCalls
  /** Every operation of the local API, called in this process as the operator. */
  readonly api: Calls
  /** Offers a function. Do so again after each start: until then, its tasks are accepted and wait. */
  offer<Input = Json>(
    name: string,
    handler: FunctionHandler<Input>,
    options?: OfferOptions,
  ): Promise<OfferView>
  /** Delegates a task, and unless `detach` is set, waits for its final state. */
  delegate(peer: string, capability: string, input: unknown, options?: DelegateOptions): Promise<Delegated>
  /** As `delegate`, to the best worker that the directories have for the query. */
  hire(query: string, input: unknown, options?: HireOptions): Promise<Delegated>
  task(id: string): Promise<Task>
  /** Serves one public request. */
  fetch(request: Request): Promise<Response>
  /** Lets running handlers finish for up to `shutdown.drain`, then stops. */
  close(): Promise<void>
  /** Resolves once the node has stopped, whoever asked it to. */
  readonly closed: Promise<void>
}

/** Starts a node in this process, making its home first if there is none. */
export async function createNode(options: NodeOptions = {}): Promise<AnpNode> {
  return startNode(await openHome(options), options)
}

/** `options` are those with which the home was opened. */
export async function startNode(opened: OpenHome, options: NodeOptions): Promise<AnpNode> {
  let current = await run(opened, options)
  const closing = new AbortController()
  const closed = (async () => {
    while ((await current.ended) !== undefined && options.store === undefined) {
      const next = await rejoin(current, opened, options, closing.signal)
      if (next === undefined) return
      current = next
      if (closing.signal.aborted) next.stop()
    }
  })()

  const api = createCalls(async (name, input, signal) => {
    const { api, replicas } = current.core
    if (replicas.id !== undefined) await api.catchUp(name)
    return api.invoke(name, input, { principal: OPERATOR, signal })
  })
  const files = embeddedFiles(() => current.tasks)
  const calls = { ...api, files }
  return {
    get did() {
      return current.core.self.did
    },
    get url() {
      return current.core.self.url
    },
    apiUrl: opened.listeners.api?.url,
    get multiaddrs() {
      return current.core.p2p.multiaddrs
    },
    api,
    files,
    async offer(name, handler, options) {
      const { functions } = current.tasks.runner
      const before = functions.get(name)
      functions.set(name, handler as FunctionHandler)
      return api.offers.add({ ...options, name, handler: { type: 'function' } }).catch((error: unknown) => {
        if (before === undefined) functions.delete(name)
        else functions.set(name, before)
        throw error
      })
    },
    delegate: (peer, capability, input, options) => delegateWith(calls, { peer, capability, input }, options),
    hire: (query, input, options) => delegateWith(calls, { query, input }, options),
    task: (id) => api.tasks.get({ id }),
    fetch: async (request) => current.fetch(request),
    close() {
      closing.abort()
      current.stop()
      return closed
    },
    closed,
  }
}

/** Starts a replica that was fenced off anew, on the same ports and with the same functions, unless it is closed first. */
async function rejoin(
  last: Run,
  { listeners }: OpenHome,
  options: NodeOptions,
  closing: AbortSignal,
): Promise<Run | undefined> {
  const { clock, random, log } = last.core
  const { settings } = options
  const again = {
    ...options,
    settings: { ...settings, api: { ...settings?.api, port: listeners.api?.port } },
  }
  for (let failures = 1; !closing.aborted; failures++) {
    try {
      const next = await run(await openHome(again), options)
      for (const [name, handler] of last.tasks.runner.functions) {
        next.tasks.runner.functions.set(name, handler)
        next.tasks.runner.pump(name)
      }
      return next
    } catch (error) {
      log.warn('replica.waiting', { reason: messageOf(error) })
      await sleep(clock, backoffMs(random, failures, 250, 5000), closing)
    }
  }
  return undefined
}
