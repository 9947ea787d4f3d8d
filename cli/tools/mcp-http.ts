// MCP over streamable HTTP. Any program on this machine can reach a port, so each request brings its own agent token.
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { getRequestListener } from '@hono/node-server'
import {
  createMcpHandler,
  hostHeaderValidationResponse,
  localhostAllowedHostnames,
  localhostAllowedOrigins,
  originValidationResponse,
} from '@modelcontextprotocol/server'
import type { Home } from '../../config/home.ts'
import { codeOf } from '../../did/refusal.ts'
import { CliError, toProblem } from '../errors.ts'
import { type AgentFlags, agentWith } from './agent.ts'
import { createMcpServer } from './mcp.ts'
import type { Agent } from './tool.ts'

const PATH = '/mcp'
const STATUS: Record<string, number> = { unauthorized: 401, forbidden: 403, not_found: 404 }

/** Gives its URL. */
export async function serveMcpOverHttp(home: Home, flags: AgentFlags, port: number): Promise<string> {
  const handler = createMcpHandler(({ authInfo }) => {
    const agent = authInfo?.extra?.agent as Agent
    return createMcpServer(() => Promise.resolve(agent), agent.readOnly)
  })

  async function answer(request: Request): Promise<Response> {
    const foreign =
      hostHeaderValidationResponse(request, localhostAllowedHostnames()) ??
      originValidationResponse(request, localhostAllowedOrigins())
    if (foreign !== undefined) return foreign
    try {
      if (new URL(request.url).pathname !== PATH) throw new CliError('not_found', `MCP is served at ${PATH}`)
      const [, token] = /^Bearer +(\S+)$/i.exec(request.headers.get('authorization') ?? '') ?? []
      if (token === undefined)
        throw new CliError(
          'unauthorized',
          'send an agent token as "Authorization: Bearer TOKEN"',
          '"anp-node token create NAME --scope agent" makes one.',
        )
      const agent = await agentWith(home, token, flags)
      return await handler.fetch(request, {
        authInfo: { token, clientId: agent.name, scopes: [], extra: { agent } },
      })
    } catch (error) {
      const problem = toProblem(error)
      const status = STATUS[problem.code] ?? 503
      return Response.json(
        { error: problem },
        { status, headers: status === 401 ? { 'www-authenticate': 'Bearer' } : {} },
      )
    }
  }

  const listener = getRequestListener(answer, { overrideGlobalObjects: false })
  const server = createServer((request, response) => void listener(request, response)).listen(
    port,
    '127.0.0.1',
  )
  await once(server, 'listening').catch((error: unknown) => {
    throw new CliError(
      'system',
      `cannot listen on port ${port}: ${codeOf(error)}`,
      'Choose another, or 0 for any.',
    )
  })
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}${PATH}`
}
