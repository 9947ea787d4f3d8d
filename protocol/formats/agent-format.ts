// Agent Format's .agf.yaml.
import { stringify } from 'yaml'
import { isObject, type JsonObject, listOf, objectOf } from '../../did/json.ts'
import { type Dialect, isOfDefinition, readDefinition, writeDefinitions } from './definition.ts'
import { type Format, textOf } from './model.ts'

const nameOf = ({ metadata }: JsonObject): string => textOf(objectOf(metadata).id ?? 'agent')

const DIALECT: Dialect = {
  vendor: 'agent-format',
  promptIn: (one, root) =>
    one === objectOf(root.execution_policy).config
      ? { member: 'instructions', agent: nameOf(root) }
      : undefined,
  isTool: (_one, listName) => listName === 'local_tools',
  nameOf,
  around: (name, description, instructions) => ({
    schema_version: '1.0.0',
    metadata: { id: name, name, version: '1.0.0', description },
    interface: { input: { type: 'string' }, output: { type: 'string' } },
    execution_policy: { id: 'agf.react', config: { instructions, model: 'MODEL' } },
  }),
}

export const agentFormat: Format = {
  name: DIALECT.vendor,
  aliases: ['agf'],
  detect: ({ document }) =>
    isObject(document) && 'schema_version' in document && 'execution_policy' in document,
  read({ document, loss }, bundle) {
    loss.count('mcp_servers', listOf(objectOf(objectOf(document).action_space).mcp_servers).length)
    readDefinition(DIALECT, objectOf(document), loss, bundle)
  },
  writer: {
    takes: (entry) => isOfDefinition(DIALECT, entry),
    carries: ['body', 'title', 'type', `extensions.${DIALECT.vendor}`],
    write: (bundle, loss) =>
      writeDefinitions(DIALECT, bundle, loss).map(([name, document]) => ({
        path: `${name}.agf.yaml`,
        data: stringify(document),
      })),
  },
}
