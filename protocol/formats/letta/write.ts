import type { Json, JsonObject } from '../../../did/json.ts'
import { listOf, objectOf } from '../../../did/json.ts'
import { parseTime } from '../../../did/time.ts'
import { readSkill, toFolder } from '../../skill.ts'
import { isSkill } from '../agent-skills.ts'
import { timeOf, toItem } from '../fields.ts'
import type { Loss } from '../loss.ts'
import {
  asJsonFile,
  type Bundle,
  type Entry,
  isMemory,
  type OutFile,
  slug,
  textOf,
  vendorOf,
} from '../model.ts'
import {
  BLOCK,
  FILE,
  LISTS,
  type ListName,
  MESSAGE,
  NO_DEFAULTS,
  saidIn,
  VENDOR,
  withIds,
  without,
} from './shared.ts'

const DEFAULT_LIMIT = 100_000

export const isMessage = (entry: Entry): boolean =>
  entry.content.type === 'message' && 'agent_id' in vendorOf(entry, VENDOR)

/** Each with the key that stands for its id. */
type Lists = Record<ListName, Map<string, JsonObject>>

function listsOf(entries: Entry[], loss: Loss): Lists {
  const lists = Object.fromEntries(Object.keys(LISTS).map((name) => [name, new Map()])) as Lists
  for (const entry of entries) {
    const list = (Object.keys(LISTS) as ListName[]).find((name) => LISTS[name] === entry.content.type)
    if (entry.key.startsWith('x-') && list !== undefined) lists[list].set(entry.key, vendorOf(entry, VENDOR))
  }
  const attached = new Set([...lists.agents.values()].flatMap(({ block_ids }) => listOf(block_ids)))
  const labels = new Set<string>()
  const loose: string[] = []
  for (const entry of entries.filter(isMemory)) {
    const { key, content } = entry
    if (content.type === 'file' && lists.sources.has(textOf(vendorOf(entry, VENDOR).source_id)))
      lists.files.set(key, toItem(FILE, entry))
    else if (attached.has(key) || /^\w+\/letta-/.test(key))
      lists.blocks.set(key, { label: slug(key), ...toItem(BLOCK, entry) })
    else {
      const wanted = slug(content.title ?? key)
      const label = labels.has(wanted) || attached.size > 0 ? slug(`${wanted.slice(0, 20)}-${key}`) : wanted
      labels.add(label)
      loose.push(key)
      lists.blocks.set(key, {
        ...toItem(BLOCK, entry),
        label,
        limit: Math.max(DEFAULT_LIMIT, textOf(content.body).length),
        metadata: { anp_key: key },
      })
    }
  }
  const named = new Set([...lists.agents.values()].map(({ $role }) => $role))
  const roles = entries.flatMap(({ key }) => (key.startsWith('role/') && !named.has(key) ? key : []))
  for (const role of roles.length > 0 || lists.agents.size > 0 ? roles : ['role/agent']) {
    loss.add(
      'degraded',
      role,
      'the agent that is made for it names no model',
      'Choose one when Letta imports the file.',
    )
    lists.agents.set(role, {
      name: slug(role.slice('role/'.length)),
      agent_type: 'letta_v1_agent',
      ...NO_DEFAULTS,
      $role: role,
    })
  }
  if (loose.length > 0)
    loss.add(
      'degraded',
      'blocks',
      'Letta has only blocks, which are all in every prompt, so each memory is one',
      'Detach those that the agent need not always see.',
    )
  for (const [key, agent] of lists.agents)
    lists.agents.set(key, { ...agent, block_ids: [...listOf(agent.block_ids), ...loose] })
  return lists
}

function messagesOf(entries: Entry[]): JsonObject[] {
  const placeOf = (entry: Entry): number => Number(vendorOf(entry, VENDOR).position ?? 0)
  // Letta's times have microseconds, which only their text keeps.
  const order = (a: Entry, b: Entry): number =>
    Number(parseTime(timeOf(a))) - Number(parseTime(timeOf(b))) ||
    placeOf(a) - placeOf(b) ||
    timeOf(a).localeCompare(timeOf(b))
  return entries.sort(order).map((entry) => {
    const { position: _, ...message } = toItem(MESSAGE, entry)
    return saidIn(message) === entry.content.body
      ? message
      : { ...message, content: textOf(entry.content.body), tool_calls: [] }
  })
}

export function writeLetta({ entries }: Bundle, loss: Loss): OutFile[] {
  const lists = listsOf(entries, loss)
  const names = Object.keys(LISTS) as ListName[]
  const ids = new Map(
    names.flatMap((list) => [...lists[list].keys()].map((key, at) => [key, `${LISTS[list]}-${at}`] as const)),
  )
  const numbered = (key: string, one: JsonObject): JsonObject => ({
    ...objectOf(withIds(one, (id) => ids.get(id))),
    id: ids.get(key) as string,
  })
  let messageCount = 0
  const toAgent = ([key, { $role, ...agent }]: [string, JsonObject]): Json => {
    const role = entries.find((one) => one.key === $role)
    if (role === undefined && typeof $role === 'string' && $role !== key)
      loss.add(
        'degraded',
        $role,
        'the agent names it, and the space does not hold it',
        'If it waits in review, approve it and export again.',
      )
    const system = role === undefined ? '' : readSkill(role.key, role.content).instructions
    const own = messagesOf(entries.filter((one) => isMessage(one) && vendorOf(one, VENDOR).agent_id === key))
    const first: JsonObject = { role: 'system', content: [{ type: 'text', text: system }], in_context: true }
    const messages = [first, ...own].map(
      (one): JsonObject => ({ ...one, agent_id: ids.get(key) as string, id: `message-${messageCount++}` }),
    )
    return {
      ...numbered(key, agent),
      ...(system !== '' && { system }),
      messages: messages.map((one) => without(one, 'in_context')),
      in_context_message_ids: messages.flatMap(({ id = null, in_context }) =>
        in_context === true ? [id] : [],
      ),
    }
  }
  const skills = entries.filter(isSkill).map(({ key, content }) => readSkill(key, content))
  const headers = entries.filter(({ key }) => key.startsWith(`x-${VENDOR}/header-`))
  for (const { key } of headers.slice(1))
    loss.add('degraded', key, 'a file has one header, and it is that of another agent')
  return asJsonFile('agent.af', {
    ...Object.fromEntries(
      names.map((list) => [
        list,
        [...lists[list]].map((one) => (list === 'agents' ? toAgent(one) : numbered(...one))),
      ]),
    ),
    ...(skills.length > 0 && {
      skills: skills.map((skill) => ({ name: skill.name, files: toFolder(skill) })),
    }),
    ...(headers[0] && vendorOf(headers[0], VENDOR)),
  })
}
