// Every format, and the steps that all imports and exports share.
import { isObject, type Json, type JsonObject, objectOf } from '../../did/json.ts'
import { quote, Refusal } from '../../did/refusal.ts'
import { parseTime } from '../../did/time.ts'
import { ArtifactBody, type Content, kindOf } from '../spaces/record.ts'
import { agentFormat } from './agent-format.ts'
import { agentProtocol } from './agent-protocol.ts'
import { agentSkills } from './agent-skills.ts'
import { agentSpec } from './agent-spec.ts'
import { letta } from './letta/index.ts'
import type { Loss } from './loss.ts'
import { markdown } from './markdown.ts'
import { mcpMemory } from './mcp-memory.ts'
import { mem0 } from './mem0.ts'
import { memorywire } from './memorywire.ts'
import {
  type Bundle,
  type Entry,
  emptyBundle,
  type Format,
  isConversation,
  isMemory,
  sayingsAsText,
  type Writer,
} from './model.ts'
import { ompFolder } from './omp/folder-form.ts'
import { omp } from './omp/json-form.ts'
import { pack } from './pack.ts'
import { pam } from './pam.ts'
import { withoutReasoning } from './reasoning.ts'
import { Scrubber } from './scrub.ts'
import type { Source } from './source.ts'

/** In the order in which they are tried. */
export const FORMATS = [
  pack,
  pam,
  letta,
  agentSpec,
  agentFormat,
  omp,
  agentProtocol,
  mem0,
  memorywire,
  mcpMemory,
  agentSkills,
  ompFolder,
  markdown,
]

const namesOf = (formats: Format[]): string => formats.map(({ name }) => name).join(', ')

export function formatNamed(given: string): Format {
  const found = FORMATS.find(({ name, aliases }) => [name, ...aliases].includes(given.toLowerCase()))
  if (found !== undefined) return found
  throw new Refusal('invalid_input', `there is no format ${quote(given)}`, {
    hint: `There are: ${namesOf(FORMATS)}.`,
  })
}

export function writerOf({ name, writer }: Format): Writer {
  if (writer !== undefined) return writer
  throw new Refusal('invalid_input', `${name} has no public specification, so it is read and never written`, {
    hint: 'Choose another format.',
  })
}

export function detect(source: Source): Format {
  const found = FORMATS.find((format) => format.detect(source))
  if (found !== undefined) return found
  const hint = source.isFolder
    ? 'It holds no markdown. Name one of its files.'
    : `If it is one of them, add --format with one of: ${namesOf(FORMATS)}.`
  throw new Refusal('invalid_input', `${source.name} is in no format that can be told`, { hint })
}

export function readAs(format: Format, source: Source): Bundle {
  const other = FORMATS.find((one) => one.detect(source))
  const isMarkdownLike = (one: Format | undefined): boolean =>
    one !== undefined && [omp, ompFolder, markdown, agentSkills].includes(one)
  const isLookalike =
    isMarkdownLike(format) && (other === undefined || (source.document === null && isMarkdownLike(other)))
  const isLoose = other === undefined && [mem0, memorywire, mcpMemory, agentProtocol].includes(format)
  if (!format.detect(source) && !isLookalike && !isLoose)
    throw new Refusal(
      'invalid_input',
      `${source.name} is not ${format.name}${other ? `, but looks like ${other.name}` : ''}`,
      { hint: 'Leave out --format.' },
    )
  const bundle = emptyBundle()
  format.read(source, bundle)
  const byKey = new Map<string, Entry>()
  const forgotten = new Set(bundle.tombstones.map(({ key }) => key))
  for (const entry of bundle.entries) {
    const twin = byKey.get(entry.key)
    if (twin !== undefined)
      source.loss.add('refused', twin.path, 'the source has it again further on, and that one is taken')
    if (forgotten.has(entry.key))
      source.loss.add('refused', entry.path, 'a tombstone in the source covers it', 'Nothing.')
    else byKey.set(entry.key, entry)
  }
  return { ...bundle, entries: [...byKey.values()] }
}

export const blobsIn = ({ key, content, history = [] }: Entry): string[] =>
  kindOf(key) === 'artifact'
    ? [content, ...history].flatMap(({ body }) => ArtifactBody.safeParse(body).data?.digest ?? [])
    : []

function membersOf(content: JsonObject, path = ''): string[] {
  return Object.entries(content).flatMap(([name, value]) => {
    const isNested = ['scope', 'extensions', 'extensions.imported'].includes(path + name)
    return value === undefined
      ? []
      : isNested && isObject(value)
        ? membersOf(value, `${path}${name}.`)
        : path + name
  })
}

function whyNot(
  entry: Entry,
  { takes, carries }: Writer,
  withConversations: boolean,
): [reason: string, action: string] | undefined {
  if (isConversation(entry) && !withConversations)
    return ['it is part of a conversation', 'Add --conversations to have those.']
  if (carries === 'all') return undefined
  const toPack = 'A pack holds everything.'
  if (!takes(entry)) return [`the format has no place for a record of the kind ${kindOf(entry.key)}`, toPack]
  // It would pass for current there.
  const hasEnded =
    (parseTime(entry.content.validUntil) ?? Number.POSITIVE_INFINITY) <= Date.now() &&
    !carries.includes('validUntil')
  return entry.isRemoved || hasEnded || (entry.stored?.isSuperseded && !carries.includes('links'))
    ? ['it is no longer in force', toPack]
    : undefined
}

/** What of a bundle may leave in a format. All else is entered in the manifest. */
export function selectFor(writer: Writer, bundle: Bundle, loss: Loss, withConversations: boolean): Bundle {
  const { carries, hasTombstones, needsTime } = writer
  const scrubber = new Scrubber(loss)
  const entries = bundle.entries.flatMap((entry): Entry | [] => {
    const { key, content, history, stored } = entry
    const objection = whyNot(entry, writer, withConversations)
    if (objection !== undefined) {
      loss.add('refused', key, ...objection)
      return []
    }
    const clean = (one: Content): Content => {
      const plain = scrubber.scrub(one as Json, key)
      return (isConversation(entry) ? withoutReasoning(plain, key, loss) : plain) as Content
    }
    const kind = `${kindOf(key)}/*`
    loss.add(key.startsWith('x-') ? 'opaque' : 'mapped', kind, 'it is written')
    if (carries === 'all') return { ...entry, content: clean(content), history: history?.map(clean) }
    const lose = (member: string): void =>
      loss.add('degraded', `${kind}.${member}`, 'the format has no place for it', 'A pack holds everything.')
    const isTheirs = Object.keys(content.extensions ?? {}).some((name) =>
      carries.includes(`extensions.${name}`),
    )
    for (const member of membersOf(content as JsonObject))
      if (!carries.some((one) => `${member}.`.startsWith(`${one}.`)) && !(isTheirs && member === 'type'))
        lose(member)
    if (history?.length || (stored?.revision ?? 1) > 1) lose('history')
    if (needsTime && isMemory(entry) && Object.keys(objectOf(content.extensions?.imported)).length === 0)
      loss.add(
        'degraded',
        `${kind}.created_at`,
        `the format needs a time and the source gave none, so it has ${stored ? 'that of its import' : '1970-01-01'}`,
      )
    const plain = clean(content)
    if (
      !isMemory(entry) ||
      isTheirs ||
      carries.includes('extensions.mcp-memory') ||
      typeof content.body === 'string'
    )
      return { ...entry, content: plain }
    const text = sayingsAsText(plain)
    loss.add(
      'degraded',
      `${kind}.body`,
      text === undefined
        ? 'it is JSON, which goes as text where the format has only that'
        : 'its sayings go as one text, after its title',
    )
    return { ...entry, content: text === undefined ? plain : { ...plain, body: text } }
  })
  if (!hasTombstones)
    for (const _ of bundle.tombstones)
      loss.add(
        'degraded',
        'tombstones',
        'the format cannot say what has been forgotten',
        'Delete it there yourself, if an earlier export had it.',
      )
  const named = new Set(entries.flatMap(blobsIn))
  const blobs = new Map([...bundle.blobs].filter(([digest]) => named.has(digest)))
  return { ...bundle, blobs, entries: entries.sort((a, b) => (a.key < b.key ? -1 : 1)) }
}
