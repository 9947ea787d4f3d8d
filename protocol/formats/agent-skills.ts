// Agent Skills: folders with a SKILL.md.
import { isObject, type JsonObject } from '../../did/json.ts'
import {
  findFileFault,
  isPlainPath,
  isSkillFile,
  readSkill,
  SKILL_FILE,
  SkillBody,
  toFolder,
} from '../skill.ts'
import type { Loss } from './loss.ts'
import { type Bundle, type Entry, type Format, label, slug, textOf } from './model.ts'
import type { Source } from './source.ts'

const isMain = (path: string): boolean => isSkillFile(path.split('/').at(-1) ?? '')

export interface SkillParts {
  head: JsonObject
  body: string
  files: Record<string, string>
  /** For one whose front matter has none. */
  name: string
  path: string
}

export function skillEntry(
  { head, body, files: all, name: folder, path }: SkillParts,
  loss: Loss,
): Entry | undefined {
  const { name, description, license, compatibility, metadata, 'allowed-tools': tools, ...rest } = head
  if (tools !== undefined)
    loss.add(
      'refused',
      `${path}#allowed-tools`,
      'it grants a permission',
      'Allow those tools in your harness, if you mean to.',
    )
  // The reference validator refuses any other member, so those go where it allows them.
  const more = Object.entries({ ...rest, ...(isObject(metadata) ? metadata : metadata ? { metadata } : {}) })
  for (const member of Object.keys(rest))
    loss.add('degraded', `${path}#${member}`, 'Agent Skills does not define it, so it goes under metadata')
  const files = Object.entries(all).filter(([file]) => {
    if (isPlainPath(file)) return true
    const isSecret = /(^|\/)\.env/.test(file)
    loss.add(
      isSecret ? 'secret_omitted' : 'refused',
      `${path.replace(/[^/]*$/, '')}${file}`,
      'it is hidden, or its path is not a plain one',
    )
    return false
  })
  if (textOf(description).length > 1024)
    loss.add('degraded', `${path}#description`, 'it is cut to 1,024 characters')
  const given = {
    description: label(description, 1024),
    instructions: body,
    license: label(license, 500),
    compatibility: label(compatibility, 500),
    metadata:
      more.length === 0
        ? undefined
        : Object.fromEntries(more.map(([member, value]) => [member, textOf(value)])),
    files: files.length === 0 ? undefined : Object.fromEntries(files),
  }
  const key = `skill/${slug(label(name) ?? folder)}`
  const content = {
    body: JSON.parse(JSON.stringify(SkillBody.safeParse(given).data ?? null)) as JsonObject | null,
  }
  const fault = content.body === null ? 'it has no instructions' : findFileFault(readSkill(key, content))
  if (fault !== undefined) {
    loss.add('refused', path, fault)
    return undefined
  }
  loss.count('skills')
  loss.add('mapped', path, 'it is a skill')
  return { key, path, content }
}

/** Reads each folder that has a SKILL.md, and gives the paths that lie in none. */
export function readSkillFolders(source: Source, { entries }: Bundle): string[] {
  const { loss } = source
  const left = new Set(source.files.keys())
  // The deepest first, so that a skill within another is its own.
  for (const main of [...left].filter(isMain).sort((a, b) => b.length - a.length)) {
    const folder = main.slice(0, -SKILL_FILE.length)
    const files: [string, string][] = []
    for (const path of left) {
      if (!path.startsWith(folder) || !left.delete(path) || path === main) continue
      try {
        files.push([path.slice(folder.length), source.scrub(source.raw(path), path)])
      } catch {
        loss.add('refused', path, "it is not text, as a skill's files must be")
      }
    }
    loss.count('files', files.length + 1)
    const name = folder.split('/').at(-2) ?? source.name
    entries.push(
      ...[
        skillEntry(
          { ...source.markdown(main, { asText: true }), files: Object.fromEntries(files), name, path: main },
          loss,
        ) ?? [],
      ].flat(),
    )
  }
  return [...left]
}

export const isSkill = ({ key, content }: Entry): boolean =>
  key.startsWith('skill/') && findFileFault(readSkill(key, content)) === undefined

export const agentSkills: Format = {
  name: 'agent-skills',
  aliases: ['skills', 'skill'],
  detect({ files }) {
    const folders = [...files.keys()].filter(isMain).map((main) => main.slice(0, -SKILL_FILE.length))
    return (
      folders.length > 0 &&
      [...files.keys()].every(
        (path) =>
          !/\.md$/i.test(path) || /^readme/i.test(path) || folders.some((one) => path.startsWith(one)),
      )
    )
  },
  read(source, bundle) {
    for (const path of readSkillFolders(source, bundle))
      source.loss.add('refused', path, "it is in no skill's folder")
  },
  writer: {
    takes: isSkill,
    carries: ['body'],
    isFolder: true,
    write({ entries }, loss) {
      const names = new Set<string>()
      return entries.flatMap(({ key, content }) => {
        const skill = readSkill(key, content)
        if (names.has(skill.name)) {
          loss.add('refused', key, 'another skill has its folder')
          return []
        }
        names.add(skill.name)
        return Object.entries(toFolder(skill)).map(([path, data]) => ({
          path: `${skill.name}/${path}`,
          data,
        }))
      })
    },
  },
}
