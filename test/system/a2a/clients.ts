// The two official A2A clients behind one face, which takes and gives the JSON of A2A 1.0.
import { join } from 'node:path'
import * as sdk from '@a2a-js/sdk'
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from '@a2a-js/sdk/client'
import { onTestFinished } from 'vitest'
import { ROOT } from '../../support/processes.ts'
import { startBridge } from '../python/sdk.ts'
import { A2A_PYTHON } from './servers.ts'

export interface Place {
  url: string
  version: string
  token?: string
}

/** Each call fetches the card anew, and verifies its signature. */
export type Call = (name: string, params: object) => Promise<any>

async function all(events: AsyncIterable<sdk.StreamResponse>) {
  const seen = []
  for await (const event of events) seen.push(sdk.StreamResponse.toJSON(event))
  return seen
}

export function jsClient({ url, version, token }: Place): Call {
  const fetchImpl: typeof fetch = (input, init) => {
    const headers = new Headers(init?.headers)
    if (token !== undefined) headers.set('authorization', `Bearer ${token}`)
    return fetch(input, { ...init, headers })
  }
  const legacyCompat = { enabled: version === '0.3' }
  const factory = new ClientFactory({
    transports: [new JsonRpcTransportFactory({ fetchImpl, legacyCompat })],
  })
  const verify = sdk.verifyAgentCardSignature(async (kid, jku) => {
    const { keys } = (await (await fetch(jku as string)).json()) as any
    return keys.find((key: any) => key.kid === kid)
  })
  return async (name, params) => {
    const card = await new DefaultAgentCardResolver({ fetchImpl, legacyCompat }).resolve(`${url}/`)
    // Given its own object, the SDK leaves the security schemes out of what it checks.
    const sent = await fetch(`${url}/.well-known/agent-card.json`, { headers: { 'a2a-version': '1.0' } })
    await verify((await sent.json()) as sdk.AgentCard)
    const supportedInterfaces = card.supportedInterfaces.filter((one) =>
      one.protocolVersion.startsWith(version),
    )
    const client = await factory.createFromAgentCard({ ...card, supportedInterfaces })
    const calls: Record<string, () => Promise<unknown>> = {
      send: async () =>
        sdk.Task.toJSON((await client.sendMessage(sdk.SendMessageRequest.fromJSON(params))) as sdk.Task),
      stream: () => all(client.sendMessageStream(sdk.SendMessageRequest.fromJSON(params))),
      subscribe: () => all(client.resubscribeTask(sdk.SubscribeToTaskRequest.fromJSON(params))),
      get: async () => sdk.Task.toJSON(await client.getTask(sdk.GetTaskRequest.fromJSON(params))),
      cancel: async () => sdk.Task.toJSON(await client.cancelTask(sdk.CancelTaskRequest.fromJSON(params))),
      list: async () =>
        sdk.ListTasksResponse.toJSON(await client.listTasks(sdk.ListTasksRequest.fromJSON(params))),
      addPush: async () =>
        sdk.TaskPushNotificationConfig.toJSON(
          await client.createTaskPushNotificationConfig(sdk.TaskPushNotificationConfig.fromJSON(params)),
        ),
      listPushes: async () =>
        sdk.ListTaskPushNotificationConfigsResponse.toJSON(
          await client.listTaskPushNotificationConfig(
            sdk.ListTaskPushNotificationConfigsRequest.fromJSON(params),
          ),
        ),
      deletePush: () =>
        client.deleteTaskPushNotificationConfig(sdk.DeleteTaskPushNotificationConfigRequest.fromJSON(params)),
      extendedCard: async () => sdk.AgentCard.toJSON(await client.getAgentCard()),
    }
    return calls[name]?.()
  }
}

export function pythonClient(place: Place): Call {
  const bridge = startBridge(A2A_PYTHON as string, join(ROOT, 'test/system/a2a/client.py'))
  onTestFinished(() => void bridge.stop())
  return (name, params) => bridge.call(place, name, params)
}
