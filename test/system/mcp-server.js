// A server of MCP's 2026 generation alone, on standard input and output or, given --http, on a port that it prints.
import { createAdaptorServer } from '@hono/node-server'
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'
import { z } from 'zod'

function create() {
  const server = new McpServer({ name: 'modern', version: '1' })
  const shapes = { inputSchema: z.object({ n: z.number() }), outputSchema: z.object({ twice: z.number() }) }
  server.registerTool('double', shapes, async ({ n }) => {
    if (n === 7) await new Promise((resolve) => setTimeout(resolve, 1000))
    if (n < 0) throw new Error('too small')
    if (n === 13) process.exit(1)
    return { content: [], structuredContent: { twice: 2 * n } }
  })
  return server
}

if (process.argv.includes('--http')) {
  const { fetch } = createMcpHandler(create, { legacy: 'reject' })
  const guarded = async (request) => {
    if (request.headers.get('x-key') !== 'sesame') return new Response('', { status: 401 })
    return (await request.clone().text()).includes('"n":413')
      ? new Response('', { status: 413 })
      : fetch(request)
  }
  const server = createAdaptorServer({ fetch: guarded }).listen(0, '127.0.0.1', () =>
    console.log(server.address().port),
  )
} else serveStdio(create, { legacy: 'reject' })
