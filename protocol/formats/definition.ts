// What Agent Spec and Agent Format share: a document that defines agents. Their instructions are lifted out as roles,
// and their tools as records. The rest is one opaque block, with a reference where each of those stood.
import { isObject, type Json, type JsonObject } from '../../did/json.ts'
import { readSkill } from '../skill.ts'
import { type Loss, under } from './loss.ts'
import { type Bundle, type Entry, label, numbering, opaqueEntry, slug, textOf, vendorOf } from './model.ts'

const REFERENCE = '$record'

export interface Dialect {
  vendor: string
  /** The member of this object that holds an agent's instructions, and that agent's name. */
  promptIn(object: JsonObject, root: JsonObject): { member: string; agent: string } | undefined
  isTool(object: JsonObject, listName: string): boolean
  nameOf(root: JsonObject): string
  /** A document for a role that came from elsewhere. */
  around(name: string, description: string, instructions: string): JsonObject
}

/** Gives each role of one source a key of its own. */
export function roleNaming(): (agent: string) => string {
  const unique = numbering()
  return (agent) => `role/${slug([unique(slug(agent))].flat().map(textOf).join('-'))}`
}

export function readDefinition(dialect: Dialect, root: JsonObject, loss: Loss, { entries }: Bundle): void {
  const { vendor } = dialect
  const [roleFor, unique, name] = [roleNaming(), numbering(), dialect.nameOf(root)]
  loss.count('agents', 0)
  loss.count('tools', 0)
  const lift = (value: Json, path: string, listName = ''): Json => {
    if (Array.isArray(value)) return value.map((item, at) => lift(item, under(path, at), listName))
    if (!isObject(value)) return value
    const object = Object.fromEntries(
      Object.entries(value).map(([member, one]) => [member, lift(one, under(path, member), member)]),
    )
    if (dialect.isTool(value, listName)) {
      const tool = opaqueEntry(
        vendor,
        'tool',
        unique([name, value.name ?? value.alias ?? null]),
        object,
        path,
      )
      loss.count('tools')
      loss.add('opaque', path, 'it is a tool, which is kept and never run')
      entries.push({
        ...tool,
        content: { ...tool.content, body: label(value.description, 2000) ?? tool.content.body },
      })
      return { [REFERENCE]: tool.key }
    }
    const { member, agent = '' } = dialect.promptIn(value, root) ?? {}
    const instructions = member === undefined ? undefined : value[member]
    if (member !== undefined) loss.count('agents')
    if (member === undefined || typeof instructions !== 'string' || instructions.trim() === '') return object
    const key = roleFor(agent)
    loss.add('mapped', under(path, member), 'it is a role')
    entries.push({ key, path: under(path, member), content: { body: { instructions } } })
    return { ...object, [member]: { [REFERENCE]: key } }
  }
  entries.push(opaqueEntry(vendor, 'definition', name, { name, document: lift(root, '') }, '(document)'))
  loss.add('opaque', '(document)', 'it defines how the agents run, and holds no memory')
}

export const isOfDefinition = ({ vendor }: Dialect, { key }: Entry): boolean =>
  key.startsWith('role/') || key.startsWith(`x-${vendor}/`)

/** One for each document that came in, and one for each role that none of those uses. */
export function writeDefinitions(
  dialect: Dialect,
  { entries }: Bundle,
  loss: Loss,
): [name: string, document: JsonObject][] {
  const byKey = new Map(entries.map((entry) => [entry.key, entry]))
  const used = new Set<string>()
  const fill = (value: Json): Json | undefined => {
    if (Array.isArray(value)) return value.map(fill).filter((item) => item !== undefined)
    if (!isObject(value)) return value
    const key = value[REFERENCE]
    if (typeof key !== 'string')
      return Object.fromEntries(Object.entries(value).map(([member, one]) => [member, fill(one) ?? null]))
    const entry = byKey.get(key)
    const isRole = key.startsWith('role/')
    if (entry === undefined)
      loss.add(
        'degraded',
        key,
        'the definition names it, and the space does not hold it',
        'If it waits in review, approve it and export again.',
      )
    if (entry === undefined || (!isRole && used.has(key))) return isRole ? '' : undefined
    used.add(key)
    return isRole ? readSkill(key, entry.content).instructions : fill(vendorOf(entry, dialect.vendor))
  }
  const documents = entries.flatMap<JsonObject>((entry) =>
    entry.content.type === 'definition'
      ? (fill(vendorOf(entry, dialect.vendor).document ?? {}) as JsonObject)
      : [],
  )
  for (const { key, content } of entries.filter((one) => one.key.startsWith('role/') && !used.has(one.key))) {
    const { name, description, instructions } = readSkill(key, content)
    loss.add('degraded', key, 'a role names no model, so the file has MODEL in its place', 'Fill that in.')
    documents.push(dialect.around(name, description, instructions))
  }
  const unique = roleNaming()
  return documents.map((document) => [unique(dialect.nameOf(document)).slice('role/'.length), document])
}
