// Prints how a harness starts `anp-node mcp`. It writes no file and needs no node, and what it prints holds no secret.
import { fileURLToPath } from 'node:url'
import { Argument, type Command } from 'commander'
import { advise } from '../advice.ts'
import { wholeNumber } from '../arguments.ts'
import { action } from '../context.ts'
import { UsageError } from '../errors.ts'
import { note, toJsonText } from '../print.ts'
import type { AgentFlags } from '../tools/agent.ts'
import { MCP_PORT, withAgentFlags } from './mcp.ts'

type Server = Record<string, unknown>

interface Harness {
  file: string
  skills: string
  overHttp: (url: string) => Server
  format: (server: Server) => string
}

const asJson = (server: Server): string => toJsonText({ mcpServers: { 'anp-node': server } }, 2)

/** JSON's strings and lists of them are TOML's too. */
const asToml = (server: Server): string =>
  [
    '[mcp_servers.anp-node]',
    ...Object.entries(server).map(([name, value]) => `${name} = ${toJsonText(value)}`),
  ].join('\n')

const HARNESSES = {
  'claude-code': {
    file: '.mcp.json',
    skills: '.claude/skills',
    overHttp: (url) => ({ type: 'http', url, headers: { Authorization: 'Bearer ${ANP_TOKEN}' } }),
    format: asJson,
  },
  codex: {
    file: '~/.codex/config.toml',
    skills: '.agents/skills',
    overHttp: (url) => ({ url, bearer_token_env_var: 'ANP_TOKEN' }),
    format: asToml,
  },
  cursor: {
    file: '.cursor/mcp.json',
    skills: '.cursor/skills',
    overHttp: (url) => ({ url, headers: { Authorization: 'Bearer ${env:ANP_TOKEN}' } }),
    format: asJson,
  },
} satisfies Record<string, Harness>

type Flags = Partial<AgentFlags> & { http?: number | true }

export function addConnect(program: Command): void {
  withAgentFlags(program.command('connect'))
    .description('print the MCP configuration for a coding agent; no file is changed')
    .addArgument(new Argument('<harness>').choices(Object.keys(HARNESSES)))
    .option(
      '--http [port]',
      `for an "anp-node mcp --http" that you run yourself (default: ${MCP_PORT})`,
      wholeNumber,
    )
    .action(
      action(async ({ home, print }, name: keyof typeof HARNESSES, { http, as, space, readOnly }: Flags) => {
        const { file, skills, overHttp, format }: Harness = HARNESSES[name]
        if (http !== undefined && (as ?? space ?? readOnly) !== undefined)
          throw new UsageError(
            'with --http, it is the token that sets the name, space and rights',
            'Give those to "anp-node token create".',
          )
        // Whole paths, since a harness has its own PATH and folder, and passes on little of the environment.
        const args = [
          fileURLToPath(new URL('../main.js', import.meta.url)),
          'mcp',
          '--home',
          home.path,
          '--as',
          as ?? name,
        ]
        if (space !== undefined) args.push('--space', space)
        if (readOnly) args.push('--read-only')
        const server =
          http === undefined
            ? { command: process.execPath, args }
            : overHttp(`http://127.0.0.1:${http === true ? MCP_PORT : http}/mcp`)
        print({ harness: name, file, server, text: format(server) }, ({ text }) => text)
        note(`Add this to ${file}${http === undefined ? '' : ', and set ANP_TOKEN to an agent token'}.`)
        note(advise(`For its skills, run "anp-node skill compile --out ${skills}".`))
      }),
    )
}
