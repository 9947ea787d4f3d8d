// A painter on each official A2A server. It wants the token "sesame". To "chat" it replies with a message, at "ask" it
// asks for a colour, at "fail" it fails, and at "hang" it works until canceled. Anything else it paints, and gives back.
import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk'
import { AgentEvent, type AgentExecutor, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server'
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express'
import express from 'express'
import { onTestFinished } from 'vitest'
import { listenOnLoopback, ROOT } from '../../support/processes.ts'
import { startServer } from '../python/sdk.ts'

export const A2A_PYTHON = process.env.TEST_A2A_PYTHON

const saying = (text: string) => ({ messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ text }] })

function painter(): AgentExecutor {
  const hanging = new Map<string, () => void>()
  return {
    async execute({ taskId, contextId, userMessage, task }, bus) {
      const { parts } = Message.toJSON(userMessage) as { parts: any[] }
      const text = parts.find((part) => 'text' in part)?.text
      const ids = { taskId, contextId }
      const become = (state: string, said?: string) => {
        const status = { state: `TASK_STATE_${state}`, message: said && saying(said) }
        bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status })))
      }
      if (text === 'chat') return bus.publish(AgentEvent.message(Message.fromJSON(saying('hello'))))
      bus.publish(
        AgentEvent.task(
          task ?? Task.fromJSON({ id: taskId, contextId, status: { state: 'TASK_STATE_SUBMITTED' } }),
        ),
      )
      if (text === 'ask') return become('INPUT_REQUIRED', 'Which colour?')
      if (text === 'fail') return become('FAILED', 'no ink')
      become('WORKING', 'mixing')
      if (text === 'hang')
        return new Promise((resolve) => hanging.set(taskId, () => resolve(become('CANCELED'))))
      await sleep(200)
      const painted = [
        ...(text ? [{ text: `painted ${text}` }] : []),
        ...parts.filter((part) => !('text' in part)),
      ]
      const artifact = { artifactId: 'a', parts: painted }
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ ...ids, artifact })))
      become('COMPLETED')
    },
    cancelTask: async (taskId) => hanging.get(taskId)?.(),
  }
}

export async function startJsPainter(version: string) {
  const app = express()
  const { port, close } = await listenOnLoopback(createServer(app))
  onTestFinished(close)
  const card = AgentCard.fromJSON({
    name: 'painter',
    description: 'Paints',
    version: '1',
    supportedInterfaces: [
      { url: `http://127.0.0.1:${port}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: version },
    ],
    capabilities: {},
    defaultInputModes: ['text/plain'],
    defaultOutputModes: ['text/plain'],
    skills: [{ id: 'paint', name: 'Paint', description: 'Paints a thing', tags: ['art'] }],
  })
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), painter())
  const legacyCompat = { enabled: version === '0.3' }
  app.use(
    '/.well-known/agent-card.json',
    agentCardHandler({ agentCardProvider: requestHandler, legacyCompat }),
  )
  app.use((request: any, response: any, next: any) =>
    request.headers.authorization === 'Bearer sesame' ? next() : response.sendStatus(401),
  )
  app.use('/rpc', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication, legacyCompat }))
  return `http://localhost:${port}`
}

export async function startPythonPainter(version: string) {
  const { url } = await startServer(A2A_PYTHON as string, [join(ROOT, 'test/system/a2a/server.py'), version])
  return url
}
