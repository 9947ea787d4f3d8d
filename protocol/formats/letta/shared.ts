import { isObject, type Json, type JsonObject, listOf, objectOf } from '../../../did/json.ts'
import { CREATED, field, rare, text, time, UPDATED } from '../fields.ts'
import { textOf } from '../model.ts'
import { parsed } from '../reasoning.ts'

export const VENDOR = 'letta'

const TIMES = [time('created_at', CREATED), time('updated_at', UPDATED)]
export const BLOCK = {
  vendor: VENDOR,
  fields: [text('value'), field('label', 'title'), field('tags'), ...TIMES],
}
export const FILE = {
  vendor: VENDOR,
  fields: [text('content'), field('file_name', 'title'), rare(field('file_type', 'mediaType'))],
}
export const MESSAGE = { vendor: VENDOR, fields: TIMES }

/** Otherwise Letta would add tools and sources of its own to those of the file. */
export const NO_DEFAULTS = {
  include_base_tools: false,
  include_multi_agent_tools: false,
  include_base_tool_rules: false,
  include_default_source: false,
}

/** The lists of a file, and what the ids in each begin with. */
export const LISTS = {
  agents: 'agent',
  groups: 'group',
  blocks: 'block',
  files: 'file',
  sources: 'source',
  tools: 'tool',
  mcp_servers: 'mcp_server',
} as const
export type ListName = keyof typeof LISTS

/**
 * Letta numbers its ids anew in each file. So within records they are the keys of what they name, and are numbers again
 * on the way out. One that `rename` does not give is dropped, with the object that cannot do without it.
 */
export function withIds(
  value: Json,
  rename: (id: string) => string | undefined,
  name = '',
): Json | undefined {
  if (typeof value === 'string')
    return /^(?:manager_|shared_)?(?:agent|group|block|file|source|tool|mcp_server)_ids?$/.test(name)
      ? rename(value)
      : value
  if (Array.isArray(value))
    return value.map((item) => withIds(item, rename, name)).filter((item) => item !== undefined)
  if (!isObject(value) || /schema|metadata/.test(name)) return value
  const members = Object.entries(value).map(
    ([member, one]) => [member, withIds(one, rename, member)] as const,
  )
  if (name === 'files_agents' && members.some(([, one]) => one === undefined)) return undefined
  return Object.fromEntries(members.filter(([, one]) => one !== undefined)) as JsonObject
}

/** What was said: a user's words without their wrapper, and an agent's from its call of `send_message`. */
export function saidIn({ content, tool_calls }: JsonObject): string {
  const parts = typeof content === 'string' ? [content] : listOf(content).map((part) => objectOf(part).text)
  const texts = parts.map((text) => (parsed(text)?.type === 'user_message' ? parsed(text)?.message : text))
  const calls = listOf(tool_calls).map((call) => objectOf(objectOf(call).function))
  const replies = calls.map(({ name, arguments: given }) =>
    name === 'send_message' ? parsed(given)?.message : `${textOf(name)}(${textOf(given)})`,
  )
  return [...texts, ...replies]
    .filter((one) => typeof one === 'string')
    .filter(Boolean)
    .join('\n')
}

export const without = (object: JsonObject, name: string): JsonObject =>
  Object.fromEntries(Object.entries(object).filter(([member]) => member !== name))
