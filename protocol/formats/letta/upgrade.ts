// Version 1 of Letta's Agent File, which is one agent, as version 2.
import type { Json, JsonObject } from '../../../did/json.ts'
import { listOf, objectOf } from '../../../did/json.ts'
import { type Loss, under } from '../loss.ts'
import { textOf } from '../model.ts'
import { without } from './shared.ts'

/** Version 2 refuses a tool with any other member. */
const OF_TOOL = [
  'name',
  'description',
  'tool_type',
  'source_type',
  'source_code',
  'json_schema',
  'args_json_schema',
  'tags',
  'return_char_limit',
  'metadata_',
]

/** Where version 1 has what version 2 has at this path. */
export const pathInVersion1 = (path: string): string =>
  path.replace(/^agents\[0\]\.?/, '').replace(/^blocks/, 'core_memory') || '(agent)'

export function upgrade(given: JsonObject, loss: Loss): JsonObject {
  const {
    core_memory,
    tools: ownTools,
    messages,
    in_context_message_indices: indices,
    tags,
    metadata_,
    tool_exec_environment_variables: variables,
    ...agent
  } = given
  const blocks = listOf(core_memory)
    .map(objectOf)
    .map(({ metadata_: metadata = null, ...block }, at) => ({ ...block, metadata, id: `block-${at}` }))
  const tools = listOf(ownTools).map((tool, at) => {
    const members = Object.entries(objectOf(tool))
    for (const [name] of members)
      if (!OF_TOOL.includes(name))
        loss.add('degraded', under(`tools[${at}]`, name), 'a tool of version 2 has no such member')
    return { ...Object.fromEntries(members.filter(([name]) => OF_TOOL.includes(name))), id: `tool-${at}` }
  })
  const all = listOf(messages).map(objectOf)
  const isInContext = ({ in_context }: JsonObject, at: number): boolean =>
    in_context === true || listOf(indices).includes(at)
  for (const [at, one] of listOf(variables).entries())
    for (const name of Object.keys(objectOf(one)))
      if (name !== 'key' && name !== 'value')
        loss.add(
          'degraded',
          `tool_exec_environment_variables[${at}].${name}`,
          'version 2 keeps only the name of a variable',
        )
  for (const name of listOf(tags).flatMap((tag) => Object.keys(objectOf(tag))))
    if (name !== 'tag') loss.add('degraded', `tags[*].${name}`, 'a tag of version 2 is only its text')
  const upgraded: Json = {
    ...agent,
    id: 'agent-0',
    metadata: metadata_ ?? null,
    tags: listOf(tags).map((tag) => textOf(objectOf(tag).tag ?? tag)),
    tool_exec_environment_variables: Object.fromEntries(
      listOf(variables).map((one) => [textOf(objectOf(one).key), '']),
    ),
    block_ids: blocks.map(({ id }) => id),
    tool_ids: tools.map(({ id }) => id),
    messages: all.map((message, at) => ({ ...without(message, 'in_context'), id: `message-${at}` })),
    in_context_message_ids: all.flatMap((one, at) => (isInContext(one, at) ? `message-${at}` : [])),
  }
  return { agents: [upgraded], blocks, tools }
}
