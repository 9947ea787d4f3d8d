// Roles and skills: what their records hold, and the SKILL.md folders and prompt text that they compile to.
import { z } from 'zod'
import { isObject, type Json } from '../did/json.ts'
import { type Content, kindOf } from './spaces/record.ts'

export const SKILL_FILE = 'SKILL.md'
const MAX_DESCRIPTION_LENGTH = 1024
const MAX_NAME_LENGTH = 64
const MAX_FILES = 200

export const Kind = z.enum(['role', 'skill'], { error: 'must be role or skill' })

/** As Agent Skills allows it. */
export const SkillName = z
  .string()
  .max(MAX_NAME_LENGTH)
  .regex(/^[a-z0-9]+(-[a-z0-9]+)*$/, 'must be lower-case letters and digits, with single hyphens between')

export const SkillBody = z.strictObject({
  description: z
    .string()
    .trim()
    .min(1)
    .max(MAX_DESCRIPTION_LENGTH)
    .optional()
    .describe('What it does, and when to use it'),
  instructions: z.string().refine((text) => text.trim() !== '', 'must not be empty'),
  files: z
    .record(z.string(), z.string())
    .optional()
    .describe('Text files beside it, by their relative paths'),
  license: z.string().max(500).optional(),
  compatibility: z.string().max(500).optional(),
  metadata: z.record(z.string(), z.string()).optional(),
})

export interface Skill extends z.output<typeof SkillBody> {
  kind: string
  /** That of its folder. */
  name: string
  description: string
}

export const isSkillFile = (name: string): boolean => name.toLowerCase() === SKILL_FILE.toLowerCase()

function folderName(key: string): string {
  const plain = key
    .slice(key.indexOf('/') + 1)
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
  return plain.slice(0, MAX_NAME_LENGTH).replace(/^-|-$/g, '') || kindOf(key)
}

const textOf = (body: Json): string => (typeof body === 'string' ? body : JSON.stringify(body, null, 2))

/** Any record of these kinds reads as one. A body of another shape is its instructions, whole. */
export function readSkill(key: string, { body, title }: Content): Skill {
  const given = (isObject(body) && SkillBody.safeParse(body).data) || { instructions: textOf(body) }
  const [firstLine = key] = /[^\s#].*/.exec(given.instructions) ?? []
  const description =
    given.description ?? (title ?? firstLine).slice(0, MAX_DESCRIPTION_LENGTH).toWellFormed()
  return { ...given, kind: kindOf(key), name: folderName(key), description }
}

// Hidden files would let a skill bring the settings or hooks of the harness that loads it.
const SEGMENT = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_ .,+=@()-]{0,99}(?<![ .])$/u

export const isPlainPath = (path: string): boolean =>
  path.split('/').length <= 8 && path.split('/').every((segment) => SEGMENT.test(segment))

/** Why its files cannot be written as a folder, on any file system. */
export function findFileFault({ files = {} }: Skill): string | undefined {
  const paths = Object.keys(files)
  if (paths.length > MAX_FILES) return `it has more than ${MAX_FILES} files`
  const taken = [SKILL_FILE.toLowerCase()]
  for (const path of paths) {
    if (!isPlainPath(path))
      return `${JSON.stringify(path.slice(0, 200))} is not a plain, visible path inside its folder`
    const own = path.normalize('NFC').toLowerCase()
    if (taken.some((other) => `${own}/`.startsWith(`${other}/`) || other.startsWith(`${own}/`)))
      return `${JSON.stringify(path)} is in the place of another of its files`
    taken.push(own)
  }
  return undefined
}

/** A JSON string is a YAML one too. Some readers end the front matter at any three hyphens, and at line ends beyond ASCII. */
const scalar = (text: string): string =>
  JSON.stringify(text).replace(
    /-(?=--)|[\u007f-\u009f\u2028\u2029\ufeff]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )

/** By path. `allowed-tools` is never written, since that is a permission and no instruction. */
export function toFolder({
  name,
  description,
  license,
  compatibility,
  metadata = {},
  instructions,
  files,
}: Skill): Record<string, string> {
  const members = Object.entries({ name, description, license, compatibility }).flatMap(([member, value]) =>
    value ? [`${member}: ${scalar(value)}`] : [],
  )
  const more = Object.entries(metadata).map(([member, value]) => `  ${scalar(member)}: ${scalar(value)}`)
  const head = ['---', ...members, ...(more.length > 0 ? ['metadata:', ...more] : []), '---'].join('\n')
  return { [SKILL_FILE]: `${head}\n\n${instructions.trim()}\n`, ...files }
}

/** `isBrief` gives only what it is for. A model is told what it has not been shown. */
export function toPrompt(
  { kind, name, description, instructions, files = {} }: Skill,
  isBrief = false,
): string {
  const paths = Object.keys(files)
  const unseen = [isBrief && 'its instructions', paths.length > 0 && `its files ${paths.join(', ')}`].filter(
    Boolean,
  )
  const parts = new Set([
    `# ${kind === 'role' ? 'Role' : 'Skill'}: ${name}`,
    kind !== 'role' && description,
    !isBrief && instructions.trim(),
    unseen.length > 0 && `(Not shown here: ${unseen.join(', and ')}. The record ${kind}/${name} holds them.)`,
  ])
  return [...parts].filter(Boolean).join('\n\n')
}
