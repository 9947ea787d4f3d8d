// The flags of `offer add` that wrap a service.
import { resolve } from 'node:path'
import type { Command } from 'commander'
import type { InputOf } from '../client/calls.ts'
import { collect, readText } from './arguments.ts'
import { UsageError } from './errors.ts'

export interface ServiceFlags {
  mcp?: string | undefined
  openapi?: string | undefined
  a2a?: string | undefined
  only?: string[] | undefined
  header?: string[] | undefined
  server?: string | undefined
  cwd?: string | undefined
  user?: string | undefined
}

export function withServiceFlags(command: Command): Command {
  return command
    .option('--mcp <command|url>', "offer an MCP server's tools, each as NAME.TOOL")
    .option('--openapi <file|url>', 'offer the operations of an OpenAPI 3 document that --only chooses')
    .option('--a2a <url>', 'offer the skills of the A2A agent that has this card')
    .option(
      '--only <name>',
      'choose a tool, operation or skill; repeatable. A single one is offered as NAME',
      collect,
    )
    .option(
      '--header <header>',
      'send "Name: value" to that service, or the lines of @FILE; repeatable',
      collect,
    )
    .option('--server <url>', 'where the API or A2A agent takes requests, if not where its description says')
}

async function readHeaders(given: string[]): Promise<Record<string, string>> {
  const headers: [string, string][] = []
  for (const argument of given) {
    for (const line of (await readText(argument, 'Check the path.')).split(/\r?\n/)) {
      if (line.trim() === '') continue
      const [, name, value] = /^\s*([\w-]+):(.*)$/.exec(line) ?? []
      // The line is not quoted, since it may be a secret.
      if (name === undefined || value === undefined)
        throw new UsageError('a --header has no name', 'Write it as in "Authorization: Bearer TOKEN".')
      headers.push([name, value.trim()])
    }
  }
  return Object.fromEntries(headers)
}

const isUrl = (source: string): boolean => /^https?:\/\//i.test(source)

export async function serviceOf(flags: ServiceFlags): Promise<InputOf<'offers.wrap'>['service'] | undefined> {
  const { mcp, openapi, a2a, only, header, server, cwd, user } = flags
  const source = mcp ?? openapi ?? a2a
  if (source === undefined) {
    if ((only ?? header ?? server) === undefined) return undefined
    throw new UsageError('--only, --header and --server go with --mcp, --openapi and --a2a only')
  }
  const headers = await readHeaders(header ?? [])
  if (mcp !== undefined && server !== undefined)
    throw new UsageError('--server does not go with --mcp', "Give the server's URL to --mcp.")
  if (mcp !== undefined && !isUrl(mcp))
    return { type: 'mcp', source, headers, cwd: resolve(cwd ?? '.'), user }
  if ((cwd ?? user) !== undefined) throw new UsageError('--cwd and --user go with a command only')
  if (mcp !== undefined) return { type: 'mcp', source, headers }
  if (a2a !== undefined) return { type: 'a2a', source, headers, server }
  const path = source.replace(/^@/, '')
  const text = isUrl(source) ? undefined : await readText(`@${path}`, 'Check the path, or give a URL.')
  return { type: 'openapi', source: path, text, headers, server }
}
