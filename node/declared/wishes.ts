// What the settings file declares, as calls of the local API.
import { resolve } from 'node:path'
import type { z } from 'zod'
import { ConfigError } from '../../config/error.ts'
import type { Settings } from '../../config/settings.ts'
import { readTextFile } from '../../config/text-file.ts'
import { type JsonObject, parseJson } from '../../did/json.ts'
import { messageOf } from '../../did/refusal.ts'
import { readShape } from '../../protocol/shape.ts'
import type { Core } from '../core/core.ts'
import { checkOfferSchema } from '../tasks/index.ts'

/** In the order in which they are applied, since a rule may name a peer. */
export const SECTIONS = ['peers', 'block', 'allow', 'offers'] as const
export type Section = (typeof SECTIONS)[number]

export interface Wish {
  section: Section
  /** As the file has it, such as `offers.count`. */
  name: string
  input: JsonObject
}

export const ADDS: Record<Section, string> = {
  peers: 'peers.add',
  block: 'blocks.add',
  allow: 'allow.add',
  offers: 'offers.add',
}

const HANDLERS = ['exec', 'webhook', 'pull']

function toOffer({ home }: Core, name: string, given: Record<string, unknown>): JsonObject {
  const { exec, webhook, pull: _pull, cwd, user, inputSchema, outputSchema, ...terms } = given
  if (HANDLERS.filter((one) => given[one] !== undefined && given[one] !== false).length !== 1)
    throw new Error(
      `it needs exactly one of exec, webhook and "pull: true", and has ${Object.keys(given).join(', ') || 'nothing'}`,
    )
  if (exec === undefined && (cwd ?? user) !== undefined) throw new Error('cwd and user go with exec only')
  const inHome = (path: unknown): unknown => (typeof path === 'string' ? resolve(home.path, path) : path)
  const schemaOf = (schema: unknown): unknown =>
    typeof schema === 'string' ? parseJson(readTextFile(inHome(schema) as string)) : schema
  const handler =
    exec !== undefined
      ? { type: 'exec', command: exec, cwd: inHome(cwd), user }
      : webhook === undefined
        ? { type: 'pull' }
        : { type: 'webhook', url: webhook }
  const offer = {
    ...terms,
    name,
    handler,
    inputSchema: schemaOf(inputSchema),
    outputSchema: schemaOf(outputSchema),
  }
  return JSON.parse(JSON.stringify(offer)) as JsonObject
}

/** Whether the file has anything to say of a section, even that it is empty. */
export function speaksOf(settings: Settings, section: Section): boolean {
  return section === 'allow'
    ? Object.values(settings.allow).some((rules) => rules !== undefined)
    : settings[section] !== undefined
}

/** Refuses the whole file for one entry that the local API would not take. */
export function wishesOf(core: Core, { peers = {}, block = [], allow, offers = {} }: Settings): Wish[] {
  const wish = (section: Section, name: string, make: () => unknown): Wish => {
    try {
      const input = make() as JsonObject
      readShape(core.api.operations.get(ADDS[section])?.input as z.ZodType, input, 'it')
      if (section === 'offers')
        for (const kind of ['input', 'output'])
          checkOfferSchema(kind, input[`${kind}Schema`], core.settings.limits.depth)
      return { section, name, input }
    } catch (error) {
      const message = `${name} in ${core.home.settings} cannot be used: ${messageOf(error)}`
      throw new ConfigError(
        'invalid_setting',
        message,
        'Correct it. docs/reference/settings.md has an example.',
      )
    }
  }
  const rules = Object.entries<(string | object)[] | undefined>(allow).flatMap(([what, all = []]) =>
    all.map((one) => (typeof one === 'string' ? { what, who: one } : { ...one, what })),
  ) as { what: string; who?: string; space?: string }[]
  return [
    ...Object.entries(peers).map(([name, peer]) => wish('peers', `peers.${name}`, () => ({ name, peer }))),
    ...block.map((who) => wish('block', `block ${who}`, () => ({ who }))),
    ...rules.map((rule) =>
      wish('allow', `allow.${rule.what} ${rule.who} ${rule.space ?? ''}`.trim(), () => rule),
    ),
    ...Object.entries(offers).map(([name, given]) =>
      wish('offers', `offers.${name}`, () => toOffer(core, name, given)),
    ),
  ]
}
