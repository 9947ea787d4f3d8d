// The agent token under which tools run.
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { clientOf } from '../../client/client.ts'
import { type Home, writePrivateFile } from '../../config/home.ts'
import { readTextFile } from '../../config/text-file.ts'
import { codeOf } from '../../did/refusal.ts'
import { connect, locateApi } from '../context.ts'
import { CliError } from '../errors.ts'
import type { Agent } from './tool.ts'

export interface AgentFlags {
  as: string
  space?: string
  readOnly?: boolean
}

/** Other flags make another token, so that none is wider than what was asked for. */
function tokenName({ as, space = 'default', readOnly }: AgentFlags): string {
  const place = space === 'default' ? '' : `-${createHash('sha256').update(space).digest('hex').slice(0, 8)}`
  return `${as}${place}${readOnly ? '-read-only' : ''}`
}

/** It is made once. One that the operator has revoked is not made again. */
async function ownToken(home: Home, flags: AgentFlags): Promise<{ token: string; path: string }> {
  const name = tokenName(flags)
  const path = join(home.agentTokens, `${name}.token`)
  if (!existsSync(path)) {
    const wanted = {
      name,
      scope: 'agent' as const,
      spaces: [flags.space ?? 'default'],
      readOnly: flags.readOnly,
    }
    try {
      const { token } = await clientOf(() => connect(home)).tokens.create(wanted)
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
      writePrivateFile(path, `${token}\n`)
    } catch (error) {
      // Hosts start several servers at once, and another may be about to write it.
      for (let tries = codeOf(error) === 'conflict' ? 20 : 0; tries > 0 && !existsSync(path); tries--)
        await sleep(100)
      if (!existsSync(path)) throw error
    }
  }
  return { token: readTextFile(path).trim(), path }
}

export async function agentWith(
  home: Home,
  token: string,
  { space, readOnly = false }: AgentFlags,
): Promise<Agent> {
  const client = clientOf(() => ({ url: locateApi(home), token }))
  const self = await client.tokens.self()
  if (self.scope === 'admin')
    throw new CliError(
      'forbidden',
      'this is an admin token, and a model must not hold one',
      'Use one from "anp-node token create NAME --scope agent".',
    )
  const [only, second] = self.spaces ?? []
  const own = second === undefined && !only?.includes('*') ? only : undefined
  return { client, name: self.name, space: space ?? own, readOnly: readOnly || self.readOnly }
}

/** Tried again at each call until it works, since a host may start this before the node runs. */
export function findAgent(home: Home, flags: AgentFlags): () => Promise<Agent> {
  const find = async (): Promise<Agent> => {
    const given = process.env.ANP_TOKEN?.trim()
    if (given) return agentWith(home, given, flags)
    // It refuses where ANP_API_URL is another node's, to which no token of this home may go.
    connect(home)
    const { token, path } = await ownToken(home, flags)
    return agentWith(home, token, flags).catch((error: unknown) => {
      if (codeOf(error) !== 'unauthorized') throw error
      throw new CliError(
        'unauthorized',
        `the token ${tokenName(flags)} has been revoked`,
        `To have a new one made, an operator deletes ${path}.`,
      )
    })
  }
  let found: Promise<Agent> | undefined
  return () =>
    (found ??= find().catch((error: unknown) => {
      found = undefined
      throw error
    }))
}
