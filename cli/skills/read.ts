// A role or skill as people keep it: a folder with a SKILL.md, or one markdown file.
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { basename, dirname, join, parse as parsePath, resolve } from 'node:path'
import type { z } from 'zod'
import { decodeText, readTextFile } from '../../config/text-file.ts'
import { isObject, type JsonObject } from '../../did/json.ts'
import { messageOf } from '../../did/refusal.ts'
import { splitFrontMatter, withPlainLines } from '../../protocol/front-matter.ts'
import { isSkillFile, SKILL_FILE, type SkillBody } from '../../protocol/skill.ts'
import { parseYaml } from '../../protocol/yaml.ts'
import { readText } from '../arguments.ts'
import { CliError } from '../errors.ts'
import { note } from '../print.ts'

export type Source = z.input<typeof SkillBody> & { name?: string | undefined }

const MAX_FILE_BYTES = 2 ** 20
const MAX_ENTRIES = 1000

/** With `asText`, `version: 1.10` stays what its author wrote. */
export function readYaml(text: string, path: string, asText = false): JsonObject {
  let value: unknown
  try {
    value = parseYaml(text, { schema: asText ? 'failsafe' : 'core' }) ?? {}
  } catch (error) {
    throw new CliError(
      'invalid_input',
      `${path} is not valid YAML: ${messageOf(error)}`,
      'Put a value that holds ": " or begins with a bracket in quotes.',
    )
  }
  if (isObject(value)) return value
  throw new CliError('invalid_input', `${path} must hold names and values, such as "name: value"`)
}

function readMarkdown(given: string, path: string): Source {
  const text = withPlainLines(given)
  const { yaml, rest: body } = splitFrontMatter(text)
  if (yaml === undefined && /^\s*---[ \t]*\n/.test(text))
    throw new CliError('invalid_input', `the front matter of ${path} has no end`, 'End it with a line "---".')
  const members = readYaml(yaml ?? '', `the front matter of ${path}`, true)
  const { name, description, license, compatibility, metadata, ...rest } = members
  for (const member of Object.keys(rest)) {
    const why = member === 'allowed-tools' ? 'it grants a permission' : 'Agent Skills does not define it'
    note(`Note: left out ${member} of ${path}, since ${why}.`)
  }
  const known = Object.entries({ name, description, license, compatibility, metadata })
  // The node checks their types, and names the one that is wrong.
  return {
    ...Object.fromEntries(known.filter(([, value]) => value)),
    instructions: body.trim(),
  }
}

function readBeside(folder: string, main: string): Record<string, string> {
  const files: [string, string][] = []
  const folders = ['']
  let entries = 0
  for (const under of folders) {
    for (const entry of readdirSync(join(folder, under), { withFileTypes: true })) {
      if (++entries > MAX_ENTRIES)
        throw new CliError(
          'too_large',
          `${folder} holds over ${MAX_ENTRIES} files`,
          "Name the skill's own folder.",
        )
      const path = under + entry.name
      const leave = (why: string): void => note(`Note: left out ${path}, which ${why}.`)
      if (path === main) continue
      if (entry.name.startsWith('.')) leave('is hidden')
      else if (entry.isDirectory()) folders.push(`${path}/`)
      // A link in a folder from elsewhere may point at a secret of this machine.
      else if (!entry.isFile()) leave('is a link or a device')
      else if (statSync(join(folder, path)).size > MAX_FILE_BYTES) leave('is larger than 1 MiB')
      else {
        const bytes = readFileSync(join(folder, path))
        try {
          files.push([path, withPlainLines(decodeText(bytes, path))])
        } catch {
          leave('is not text')
        }
      }
    }
  }
  return Object.fromEntries(files.sort(([a], [b]) => (a < b ? -1 : 1)))
}

const asName = (text: string): string =>
  text
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-|-$/g, '')

export async function readSource(path: string): Promise<Source> {
  if (path === '-') return readMarkdown(await readText('-'), 'standard input')
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory()
  if (!isFolder) {
    const name = asName(isSkillFile(basename(path)) ? basename(dirname(resolve(path))) : parsePath(path).name)
    const source = readMarkdown(readTextFile(path), path)
    if (isSkillFile(basename(path)) && readdirSync(dirname(path)).length > 1)
      note(`Note: the files beside ${path} are not taken. For those, name its folder.`)
    return { name, ...source }
  }
  const main = readdirSync(path, { withFileTypes: true }).find(
    (one) => isSkillFile(one.name) && one.isFile(),
  )?.name
  if (main === undefined)
    throw new CliError(
      'not_found',
      `${path} has no file ${SKILL_FILE}`,
      'Name its folder, or a markdown file.',
    )
  const source = readMarkdown(readTextFile(join(path, main)), join(path, main))
  const files = readBeside(path, main)
  return { name: asName(basename(resolve(path))), ...source, files }
}
