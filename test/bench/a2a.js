// The baseline: the official A2A SDK's echo agent, unsigned and in memory, and its own client.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:https'
import { Role, TaskState } from '@a2a-js/sdk'
import { ClientFactory } from '@a2a-js/sdk/client'
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server'
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express'
import express from 'express'

// One event that is already complete is the least work that the SDK allows for a task.
const echo = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const status = { state: TaskState.TASK_STATE_COMPLETED, timestamp: new Date().toISOString() }
    const artifacts = [{ artifactId: randomUUID(), parts: userMessage.parts }]
    bus.publish(AgentEvent.task({ id: taskId, contextId, status, artifacts, history: [] }))
    bus.finished()
  },
  async cancelTask() {},
}

export async function worker({ tls }) {
  const app = express()
  const server = (
    tls ? createServer({ cert: readFileSync(tls.cert), key: readFileSync(tls.key) }, app) : app
  ).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const url = `${tls ? 'https://localhost' : 'http://127.0.0.1'}:${server.address().port}`
  const card = {
    name: 'echo',
    description: 'Echoes its input',
    version: '1',
    supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
    capabilities: { extensions: [] },
    defaultInputModes: ['text/plain'],
    defaultOutputModes: ['text/plain'],
    skills: [],
  }
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), echo)
  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }))
  app.use('/rpc', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }))
  return { address: url }
}

export async function requester() {
  let client
  return {
    async connect(address) {
      client = await new ClientFactory().createFromUrl(address)
    },
    async echo(text) {
      const parts = [{ content: { $case: 'text', value: text } }]
      const task = await client.sendMessage({
        message: { messageId: randomUUID(), role: Role.ROLE_USER, parts },
      })
      return task.status.state === TaskState.TASK_STATE_COMPLETED && task.artifacts[0].parts[0].content.value
    },
  }
}
