import type { JsonObject } from '../../did/json.ts'
import { TOKEN_RULE } from '../../protocol/rules.ts'
import type { Endpoint } from '../core/endpoint.ts'
import { within } from '../core/world.ts'
import type { Tasks } from '../tasks/index.ts'
import { Cards, describeCard } from './a2a/cards.ts'
import { PUSH_LETTER, postPushes, pushCourier } from './a2a/push.ts'
import { forget, isA2a, noteRow } from './a2a/record.ts'
import { serveA2a } from './a2a/server.ts'
import { type Bridges, ownUrl } from './bridges.ts'
import { describeInterface, OPENRPC_PATH, RPC_PATH, serveOpenRpc, serveRpc } from './inward/rpc.ts'
import { Seats } from './inward/waiting.ts'
import { bridgeOperations } from './operations.ts'
import { checkWish } from './outward/demands.ts'
import { Describer } from './outward/describer.ts'
import { addCouriers } from './outward/follow.ts'
import { callSkill } from './wrap/a2a.ts'
import { callTool } from './wrap/mcp.ts'
import { callOperation } from './wrap/openapi-call.ts'
import { wrapOperations } from './wrap/operation.ts'
import { Services } from './wrap/services.ts'

export { A2aClient } from './outward/a2a-client.ts'
export { checkPlace } from './outward/demands.ts'
export { RemoteError, readResult, requestText } from './outward/exchange.ts'
export { fromCard, fromDescription, placesAt } from './outward/read.ts'
export type { A2aEndpoint } from './outward/remote.ts'

export type { Bridges }

export const bridgesOperations = { ...bridgeOperations, ...wrapOperations }

const RUNNERS = { mcp: callTool, openapi: callOperation, a2a: callSkill }

function findEndpoint(bridges: Bridges, method: string, path: string): Endpoint | undefined {
  const { anp, a2a } = bridges.core.settings.bridges
  if (ownUrl(bridges.core) === undefined) return undefined
  if (method === 'GET') {
    if (anp && path === OPENRPC_PATH) return (knock) => serveOpenRpc(bridges, knock)
    return a2a ? bridges.cards.find(path) : undefined
  }
  if (method !== 'POST') return undefined
  if (anp && path === RPC_PATH) return (knock) => serveRpc(bridges, knock)
  const [isA2aPath, skill] = /^\/a2a(?:\/([\w.-]+))?\/?$/.exec(path) ?? []
  return a2a && isA2aPath ? (knock) => serveA2a(bridges, knock, skill) : undefined
}

function interfacesOf({ core }: Bridges): JsonObject[] {
  const { anp, a2a } = core.settings.bridges
  const url = ownUrl(core)
  return url === undefined
    ? []
    : [...(anp ? [describeInterface(url)] : []), ...(a2a ? [describeCard(url)] : [])]
}

export function addBridges(tasks: Tasks): Bridges {
  const { core } = tasks
  const bridges: Bridges = {
    core,
    tasks,
    seats: new Seats(core),
    cards: new Cards(tasks),
    describer: new Describer(tasks),
    services: new Services(tasks),
    calls: new Set(),
  }
  core.endpoints.push((method, path) => findEndpoint(bridges, method, path))
  core.api.add(bridgesOperations, bridges)
  core.acquaintances.push((name) =>
    name.startsWith(TOKEN_RULE) && core.api.tokens.isCaller(name.slice(TOKEN_RULE.length))
      ? 'named'
      : undefined,
  )
  core.outbox.addCourier(PUSH_LETTER, pushCourier(bridges))
  addCouriers(bridges)
  tasks.description.interfaces.push(() => interfacesOf(bridges))
  tasks.onBridgedChange.push((work, task) => {
    if (!isA2a(task)) return
    noteRow(work, task)
    postPushes(bridges, work, task)
  })
  tasks.onPrune.push((work, task) => isA2a(task) && forget(work, task))
  tasks.bridging = {
    protocolAt: (url, isAsked) => bridges.describer.protocolAt(url, isAsked),
    check: (wish, input) => checkWish(bridges, wish, input),
    runWrapped: async (handler, input, task) => RUNNERS[handler.type](bridges, handler, input, task),
  }
  return bridges
}

/** Gives the calls that are under way up to `ms` to be answered. */
export async function drainBridges({ core, calls }: Bridges, ms: number): Promise<void> {
  await within(core.clock, ms, Promise.allSettled(calls))
}
