import { isObject, type Json, type JsonObject, listOf, objectOf } from '../../../did/json.ts'
import { skillEntry } from '../agent-skills.ts'
import { roleNaming } from '../definition.ts'
import { toContent } from '../fields.ts'
import { type Loss, under } from '../loss.ts'
import { type Bundle, type Entry, keyFor, numbering, opaqueEntry, textOf } from '../model.ts'
import { noteReasoning, withoutReasoning } from '../reasoning.ts'
import { objectsIn, type Source } from '../source.ts'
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
import { pathInVersion1, upgrade } from './upgrade.ts'

interface Part {
  list: ListName
  given: JsonObject
  path: string
  key: string
}

/** By names that last from one export of an agent to the next. */
function identityOf(list: ListName, given: JsonObject, agents: JsonObject[]): Json {
  const users = agents.filter(
    (agent) =>
      listOf(agent[`${LISTS[list]}_ids`]).includes(given.id ?? null) ||
      listOf(given.agent_ids).includes(agent.id ?? null),
  )
  const owner = users.map(({ name }) => textOf(name)).sort()[0] ?? ''
  return [list, owner, given.label ?? given.name ?? given.file_name ?? given.server_name ?? null]
}

function readMessages(agent: JsonObject, agentKey: string, path: string, loss: Loss): Entry[] {
  const unique = numbering()
  let undated = 0
  const inContext = new Set(listOf(agent.in_context_message_ids))
  return [...objectsIn(agent.messages, path, loss)].flatMap(([{ id = null, ...rest }, place]) => {
    const given = without(rest, 'agent_id')
    loss.count('messages')
    if (given.role === 'system') {
      // Its copy of the blocks would outlive their forgetting.
      loss.add(
        'degraded',
        place,
        'a system message repeats the prompt and the blocks, so it is left out',
        'Nothing.',
      )
      return []
    }
    const message = withoutReasoning(given, place, loss)
    const isThought =
      given.role === 'assistant' &&
      agent.agent_type !== 'letta_v1_agent' &&
      listOf(given.tool_calls).length > 0
    if (isThought && saidIn({ content: message.content ?? null }) !== '')
      noteReasoning(loss, under(place, 'content'))
    const kept = { ...message, content: isThought ? [] : (message.content ?? []) }
    const identity = unique([agentKey, given.created_at ?? null, given.role ?? null])
    const own = {
      agent_id: agentKey,
      in_context: inContext.has(id),
      ...(given.created_at ? {} : { position: undated++ }),
    }
    const content = {
      ...toContent(MESSAGE, kept, place, loss),
      type: 'message',
      channel: textOf(given.role ?? 'user'),
      body: saidIn(kept),
    }
    const extensions = {
      ...content.extensions,
      [VENDOR]: { ...objectOf(content.extensions?.[VENDOR]), ...own },
    }
    return { key: keyFor('evidence', VENDOR, identity), path: place, content: { ...content, extensions } }
  })
}

function readAgent(
  { key, path }: Part,
  given: JsonObject,
  role: string,
  loss: Loss,
  pathOf: (path: string) => string,
): Entry[] {
  const { system, messages: _messages, in_context_message_ids: _inContext, files_agents, ...rest } = given
  const hasRole = typeof system === 'string' && system.trim() !== ''
  if (hasRole) loss.add('mapped', pathOf(`${path}.system`), 'it is a role')
  for (const name of ['secrets', 'tool_exec_environment_variables']) {
    for (const secret of Object.keys(objectOf(rest[name]))) {
      loss.count('secrets')
      loss.add('secret_omitted', pathOf(`${path}.${name}.${secret}`), 'only its name is kept')
    }
  }
  const open = listOf(files_agents)
    .map(objectOf)
    .map(({ visible_content, ...one }, at) => {
      if (visible_content)
        loss.add(
          'degraded',
          `${path}.files_agents[${at}].visible_content`,
          "it repeats a file's text, so it is left out",
          'Nothing.',
        )
      return one
    })
  const kept = { ...NO_DEFAULTS, ...rest, files_agents: open, $role: hasRole ? role : null }
  return [
    { ...opaqueEntry(VENDOR, 'agent', null, kept, pathOf(path)), key },
    ...(hasRole
      ? [{ key: role, path: pathOf(`${path}.system`), content: { body: { instructions: system } } }]
      : []),
    ...readMessages(given, key, pathOf(`${path}.messages`), loss),
  ]
}

function readSkills(source: Source, skills: Json | undefined): Entry[] {
  const { loss } = source
  return [...objectsIn(skills, 'skills', loss)].flatMap(([{ name, files, ...rest }, path]) => {
    const { 'SKILL.md': main, ...others } = objectOf(files)
    if (typeof main !== 'string') {
      loss.add(
        'refused',
        path,
        'it has no SKILL.md, and nothing is fetched',
        'Download the skill, and import its folder.',
      )
      return []
    }
    for (const member of Object.keys(rest))
      if (rest[member] !== null) loss.add('degraded', under(path, member), 'a skill has no such member')
    const texts = Object.fromEntries(Object.entries(others).map(([file, text]) => [file, textOf(text)]))
    const place = `${path}.files.SKILL.md`
    return (
      skillEntry(
        {
          ...source.markdown(place, { given: main, asText: true }),
          files: texts,
          name: textOf(name),
          path: place,
        },
        loss,
      ) ?? []
    )
  })
}

export function readLetta(source: Source, { entries }: Bundle): void {
  const { loss } = source
  const given = objectOf(source.document)
  const isOld = !Array.isArray(given.agents)
  const { skills, ...file } = isOld ? upgrade(given, loss) : given
  const pathOf = isOld ? pathInVersion1 : (path: string): string => path
  const agents = listOf(file.agents).filter(isObject)
  const unique = numbering()
  const parts = (Object.keys(LISTS) as ListName[]).flatMap((list) => {
    loss.count(list, 0)
    return [...objectsIn(file[list], list, loss)].map(([one, path]): Part => {
      const isProfile = list === 'blocks' && one.label === 'human'
      const kind = isProfile ? 'profile' : list === 'blocks' || list === 'files' ? 'memory' : `x-${VENDOR}`
      const own = objectOf(one.metadata).anp_key
      const isOurs = list === 'blocks' && typeof own === 'string' && keyFor(kind, VENDOR, own) === own
      return {
        list,
        given: one,
        path,
        key: keyFor(
          kind,
          kind.startsWith('x-') ? LISTS[list] : VENDOR,
          unique(isOurs ? own : identityOf(list, one, agents)),
        ),
      }
    })
  })
  const keys = new Map(parts.map(({ given: { id }, key }) => [id, key]))
  const roleFor = roleNaming()
  for (const part of parts) {
    const {
      list,
      key,
      given: { id: _, ...unnamed },
    } = part
    const one = withIds(unnamed, (id) => keys.get(id) ?? id) as JsonObject
    const path = pathOf(part.path)
    loss.count(list)
    if (list === 'blocks' || list === 'files') {
      entries.push({
        key,
        path,
        content: { ...toContent(list === 'blocks' ? BLOCK : FILE, one, path, loss), type: LISTS[list] },
      })
      continue
    }
    loss.add(
      'opaque',
      path,
      list === 'tools' ? 'it is a tool, which is kept and never run' : "it is of Letta's own configuration",
    )
    if (list !== 'agents') entries.push({ ...opaqueEntry(VENDOR, LISTS[list], null, one, path), key })
    else
      for (const entry of readAgent(part, one, roleFor(textOf(one.name ?? 'agent')), loss, pathOf))
        entries.push(entry)
  }
  entries.push(...readSkills(source, skills))
  const rest = Object.fromEntries(Object.entries(file).filter(([name]) => !Object.hasOwn(LISTS, name)))
  for (const name of Object.keys(rest)) loss.add('opaque', name, 'it describes the file')
  if (Object.keys(rest).length > 0)
    entries.push(
      opaqueEntry(VENDOR, 'header', agents.map(({ name }) => textOf(name)).sort()[0] ?? '', rest, '(file)'),
    )
}
