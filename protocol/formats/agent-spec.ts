// Oracle's Open Agent Spec.
import { isObject, type Json, objectOf } from '../../did/json.ts'
import { type Dialect, isOfDefinition, readDefinition, writeDefinitions } from './definition.ts'
import { type Loss, under } from './loss.ts'
import { asJsonFile, type Format, textOf } from './model.ts'
import { SENSITIVE } from './scrub.ts'

const DIALECT: Dialect = {
  vendor: 'agent-spec',
  promptIn: (one) =>
    one.component_type === 'Agent' ? { member: 'system_prompt', agent: textOf(one.name) } : undefined,
  isTool: ({ component_type: type }) => typeof type === 'string' && type.endsWith('Tool'),
  nameOf: ({ name }) => textOf(name),
  around: (name, description, instructions) => ({
    component_type: 'Agent',
    id: name,
    name,
    description,
    llm_config: { component_type: 'OpenAiConfig', id: `${name}-llm`, name: 'llm', model_id: 'MODEL' },
    system_prompt: instructions,
    agentspec_version: '25.4.1',
  }),
}

/** A secret that was taken out becomes what the format itself writes for one: a reference that the loader fills. */
function withReferences(value: Json, path: string, loss: Loss): Json {
  if (Array.isArray(value)) return value.map((item, at) => withReferences(item, under(path, at), loss))
  if (!isObject(value)) return value
  if (textOf(value.component_type).endsWith('ToolBox')) loss.count('toolboxes')
  const members = Object.entries(value).map(([name, member]): [string, Json] => {
    if (!('component_type' in value) || !SENSITIVE.test(name) || member === null)
      return [name, withReferences(member, under(path, name), loss)]
    loss.count('secrets')
    if (objectOf(member).$component_ref === undefined)
      return [name, { $component_ref: `${textOf(value.id ?? value.name)}.${name}` }]
    loss.add(
      'secret_omitted',
      under(path, name),
      'the file has only its name',
      'Give it to the loader where the agent runs.',
    )
    return [name, member]
  })
  return Object.fromEntries(members)
}

export const agentSpec: Format = {
  name: DIALECT.vendor,
  aliases: ['agentspec'],
  detect: ({ document }) =>
    isObject(document) &&
    (typeof document.component_type === 'string' || typeof document.agentspec_version === 'string'),
  read: ({ document, loss }, bundle) =>
    readDefinition(DIALECT, objectOf(withReferences(document, '', loss)), loss, bundle),
  writer: {
    takes: (entry) => isOfDefinition(DIALECT, entry),
    carries: ['body', 'title', 'type', `extensions.${DIALECT.vendor}`],
    write: (bundle, loss) =>
      writeDefinitions(DIALECT, bundle, loss).flatMap(([name, document]) =>
        asJsonFile(`${name}.json`, document),
      ),
  },
}
