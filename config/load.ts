import { existsSync, realpathSync } from 'node:fs'
import { isDeepStrictEqual } from 'node:util'
import { closest } from 'fastest-levenshtein'
import { type Document, isMap, isScalar, parseDocument, YAMLMap } from 'yaml'
import { ConfigError } from './error.ts'
import { type Home, writePrivateFile } from './home.ts'
import { withoutPassword } from './sections/store.ts'
import { SETTING_NAMES, type Settings, type SettingsInput, SettingsSchema, variableOf } from './settings.ts'
import { readTextFile } from './text-file.ts'

/** Values by dotted name, each with the place that an error should point to. */
type Layer = Map<string, { value: unknown; place: string }>

const SECRETS = ['blobs.secret', 'otlp.headers']
const OTHER_VARIABLES = ['ANP_NODE_HOME', 'ANP_NODE_PASSPHRASE', 'ANP_NODE_PASSPHRASE_FILE']

/** Settings from `given` (flags or options), then the environment, then the home's file. */
export function loadSettings(home: Home, given: SettingsInput, env: NodeJS.ProcessEnv): Settings {
  const layer: Layer = new Map([
    ...readSettingsFile(home).layer,
    ...fromEnvironment(env),
    ...flatten(given, 'as given'),
  ])
  const nested: Record<string, unknown> = {}
  for (const [name, { value }] of layer) {
    const [first = '', second] = name.split('.')
    nested[first] = second === undefined ? value : { ...(nested[first] as object), [second]: value }
  }
  const { data, error } = SettingsSchema.safeParse(nested)
  if (data !== undefined) return data
  const path = error.issues[0]?.path.slice(0, 2).map(String) ?? []
  const name = path.join('.')
  const whole = layer.get(path[0] as string)
  const { value, place } = layer.get(name) ?? {
    ...whole,
    value: (whole?.value as Record<string, unknown> | undefined)?.[path[1] as string],
  }
  const shown = SECRETS.includes(name) ? 'not' : withoutPassword(String(JSON.stringify(value)))
  throw invalid(
    `the setting ${name} ${error.issues[0]?.message}, but ${place} it is ${shown}`,
    'Correct it, or remove it to use the default.',
  )
}

/**
 * Writes values into the settings file, keeping its comments and all else that it says but `without`. It returns false
 * for a file that is read-only, as in a container: that one is the operator's to keep.
 */
export function saveSettings(home: Home, values: SettingsInput, without: string[] = []): boolean {
  const { document } = readSettingsFile(home)
  if (document.contents === null)
    document.commentBefore ??= ' Settings of this node; see docs/reference/settings.md.'
  document.contents = asSection(document, document.contents)
  for (const name of without) {
    document.delete(name)
    if (document.hasIn(name.split('.'))) document.deleteIn(name.split('.'))
  }
  for (const [name, { value }] of flatten(values, 'as given')) {
    const path = name.split('.')
    if (path.length > 1 && document.has(path[0])) {
      document.set(path[0], asSection(document, document.get(path[0], true)))
    }
    // A file may spell a name with its dot, and the old value must not remain under either spelling.
    const isDotted = document.has(name)
    if (isDotted) document.set(name, value)
    if (!isDotted || document.hasIn(path)) document.setIn(path, value)
  }
  try {
    writePrivateFile(
      existsSync(home.settings) ? realpathSync(home.settings) : home.settings,
      document.toString(),
    )
    return true
  } catch (error) {
    if (!['EROFS', 'EBUSY', 'EACCES'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error
    return false
  }
}

/** A heading with nothing under it reads as null, which cannot take a member but may carry comments. */
function asSection(document: Document, node: unknown): YAMLMap {
  if (isMap(node)) return node
  const section = new YAMLMap(document.schema)
  if (isScalar(node)) section.commentBefore = [node.commentBefore, node.comment].filter(Boolean).join('\n')
  return section
}

const lastReadable = new WeakMap<Home, string>()

/** The file's text. While that cannot be read as settings, it is the last that could, which a running node still uses. */
export function settingsText(home: Home): string {
  try {
    readSettingsFile(home)
  } catch (error) {
    if (!lastReadable.has(home)) throw error
  }
  return lastReadable.get(home) as string
}

function readSettingsFile(home: Home): { document: Document; layer: Layer } {
  const text = existsSync(home.settings) ? readTextFile(home.settings) : ''
  const document: Document = parseDocument(text.replace(/\r\n?/g, '\n'))
  const [fault] = document.errors
  if (fault !== undefined) throw notYaml(home, fault, 'Write each setting once, and indent with spaces.')
  let values: unknown
  try {
    values = document.toJS()
    // An alias can make a value hold itself, and no message could show that.
    JSON.stringify(values)
  } catch (error) {
    throw notYaml(home, error as Error, 'Put quotes around a value that begins with * or &.')
  }
  const layer = flatten(values, `in ${home.settings}`)
  lastReadable.set(home, text)
  return { document, layer }
}

function notYaml(home: Home, fault: Error, hint: string): ConfigError {
  const reason = fault.message.split('\n')[0]?.replace(/:$/, '')
  return invalid(`${home.settings} is not valid YAML: ${reason}`, hint)
}

function flatten(values: unknown, place: string, prefix = ''): Layer {
  const layer: Layer = new Map()
  if (values === null || values === undefined) return layer
  if (typeof values !== 'object' || Array.isArray(values)) {
    const what = prefix === '' ? 'the settings' : `the section ${prefix.slice(0, -1)}`
    throw invalid(
      `${what} ${place} must hold "name: value" lines`,
      'See docs/reference/settings.md for an example.',
    )
  }
  const set = (name: string, value: unknown): void => {
    if (layer.has(name) && !isDeepStrictEqual(layer.get(name)?.value, value))
      throw invalid(`${name} is set twice ${place}`, 'Keep either the dotted name or the one in its section.')
    layer.set(name, { value, place })
  }
  for (const [key, value] of Object.entries(values)) {
    const name = prefix + key
    if (SETTING_NAMES.includes(name)) {
      if (value !== null && value !== undefined) set(name, value)
    } else if (SETTING_NAMES.some((known) => known.startsWith(`${name}.`))) {
      for (const [inner, entry] of flatten(value, place, `${name}.`)) set(inner, entry.value)
    } else {
      const sections = SETTING_NAMES.map((known) => known.split('.')[0] ?? '')
      const choices =
        typeof value === 'object' && value !== null ? [...SETTING_NAMES, ...sections] : SETTING_NAMES
      // By edit distance, a right name in the wrong section is far from its setting.
      const misplaced = SETTING_NAMES.find((known) => known.split('.').at(-1) === key)
      throw unknown(`${JSON.stringify(name)} ${place}`, misplaced ?? closest(name, choices))
    }
  }
  return layer
}

function fromEnvironment(env: NodeJS.ProcessEnv): Layer {
  const names = new Map(SETTING_NAMES.map((name) => [variableOf(name), name]))
  const layer: Layer = new Map()
  for (const [variable, value] of Object.entries(env)) {
    if (!variable.startsWith('ANP_NODE_') || OTHER_VARIABLES.includes(variable) || !value) continue
    const name = names.get(variable)
    if (name === undefined) {
      throw unknown(
        `${variable} in the environment`,
        closest(variable, [...names.keys(), ...OTHER_VARIABLES]),
      )
    }
    layer.set(name, { value, place: `in ${variable}` })
  }
  return layer
}

function unknown(what: string, nearest: string): ConfigError {
  return invalid(`${what} is not a setting`, `Did you mean ${nearest}? Correct it or remove it.`)
}

function invalid(message: string, hint: string): ConfigError {
  return new ConfigError('invalid_setting', message, hint)
}
