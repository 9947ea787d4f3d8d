// The agent token under which tools run.
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync } from 'node:fs'
import { dirname, join, parse } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { clientOf } from '../../client/client.ts'
import { type Home, writePrivateFile } from '../../config/home.ts'
import { readTextFile } from '../../config/text-file.ts'
import { codeOf } from '../../did/refusal.ts'
import { connect, locateApi } from '../context.ts'
import { CliError } from '../errors.ts'
import { note } from '../print.ts'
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

async function ownToken(home: Home, flags: AgentFlags): Promise<string> {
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
  return readTextFile(path).trim()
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
  const { spaces = [] } = self
  const own = spaces.includes('default') ? undefined : spaces.find((name) => !name.includes('*'))
  return { client, name: self.name, space: space ?? own, readOnly: readOnly || self.readOnly }
}

/** Revoking one token of a name stops that name, whichever flags it comes back with. */
async function checkUnrevoked(home: Home, { as }: AgentFlags): Promise<void> {
  const ofName = new RegExp(`^${as}(-[\\da-f]{8})?(-read-only)?\\.token$`)
  for (const file of existsSync(home.agentTokens) ? readdirSync(home.agentTokens) : []) {
    if (!ofName.test(file)) continue
    const path = join(home.agentTokens, file)
    await agentWith(home, readTextFile(path).trim(), { as }).catch((error: unknown) => {
      if (codeOf(error) !== 'unauthorized') throw error
      throw new CliError(
        'unauthorized',
        `the token ${parse(file).name} has been revoked`,
        `To have a new one made, an operator deletes ${path}.`,
      )
    })
  }
}

async function noteNewSpace({ client }: Agent, name: string | undefined): Promise<void> {
  if (name === undefined || name === 'default') return
  const code = await client.spaces.show({ space: name }).then(() => undefined, codeOf)
  if (code === 'not_found') note(`Note: there is no space ${name} yet. The first write makes it.`)
}

/** Tried again at each call until it works, since a host may start this before the node runs. */
export function findAgent(home: Home, flags: AgentFlags): () => Promise<Agent> {
  const find = async (): Promise<Agent> => {
    const given = process.env.ANP_TOKEN?.trim()
    if (given) return agentWith(home, given, flags)
    // It refuses where ANP_API_URL is another node's, to which no token of this home may go.
    connect(home)
    await checkUnrevoked(home, flags)
    const agent = await agentWith(home, await ownToken(home, flags), flags)
    await noteNewSpace(agent, flags.space)
    return agent
  }
  let found: Promise<Agent> | undefined
  return () =>
    (found ??= find().catch((error: unknown) => {
      found = undefined
      throw error
    }))
}
