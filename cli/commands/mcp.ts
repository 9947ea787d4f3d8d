import { type Command, InvalidArgumentError } from 'commander'
import { codeOf } from '../../did/refusal.ts'
import { wholeNumber } from '../arguments.ts'
import { action } from '../context.ts'
import { printProblem, toProblem } from '../errors.ts'
import type { AgentFlags } from '../tools/agent.ts'

export const MCP_PORT = 7402

function tokenName(text: string): string {
  if (/^[a-z0-9][a-z0-9_-]{0,39}$/.test(text)) return text
  throw new InvalidArgumentError('Write up to 40 lower-case letters, digits, - and _.')
}

export const withAgentFlags = (command: Command, name?: string): Command =>
  command
    .option(
      '--as <name>',
      'the name of the agent token that is made for it, unless ANP_TOKEN holds one',
      tokenName,
      name,
    )
    .option(
      '--space <name>',
      "the space of its memory, roles and skills (default: default, or else the token's first)",
    )
    .option('--read-only', 'offer only the tools that read')

export function addMcp(program: Command): void {
  withAgentFlags(program.command('mcp'), 'mcp')
    .description("serve this node's memory and network as MCP tools, on standard input and output")
    .option('--http [port]', `serve streamable HTTP on loopback instead (default: ${MCP_PORT})`, wholeNumber)
    .action(
      action(async ({ home, print }, { http, ...flags }: AgentFlags & { http?: number | true }) => {
        if (http !== undefined) {
          const { serveMcpOverHttp } = await import('../tools/mcp-http.ts')
          const url = await serveMcpOverHttp(home, flags, http === true ? MCP_PORT : http)
          return print({ url }, () => `MCP is at ${url}, for requests with an agent token`)
        }
        const [{ serveStdio }, { findAgent }, { createMcpServer }] = await Promise.all([
          import('@modelcontextprotocol/server/stdio'),
          import('../tools/agent.ts'),
          import('../tools/mcp.ts'),
        ])
        const agent = findAgent(home, flags)
        // A host gives up on a server that fails to start, so a node that is down is left for each call to report.
        const found = await agent().catch((error: unknown) => {
          if (codeOf(error) !== 'node_unreachable') throw error
          printProblem(toProblem(error))
        })
        serveStdio(() => createMcpServer(agent, found?.readOnly ?? flags.readOnly))
      }),
    )
  withAgentFlags(program.command('jsonl'), 'jsonl')
    .description('serve the same tools, and context and traces, as JSON Lines; exits 1 if any line failed')
    .action(
      action(async ({ home }, flags: AgentFlags) => {
        const [{ findAgent }, { serveJsonLines }] = await Promise.all([
          import('../tools/agent.ts'),
          import('../tools/jsonl.ts'),
        ])
        await serveJsonLines(findAgent(home, flags))
      }),
    )
}
