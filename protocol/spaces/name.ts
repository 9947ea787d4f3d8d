import { z } from 'zod'

const SEGMENT = String.raw`[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]{0,63}`
const NAME = `${SEGMENT}(?:/${SEGMENT}){0,7}`

const matching = (pattern: string, rule: string): z.ZodType<string, string> =>
  z
    .string()
    .regex(new RegExp(`^${pattern}$`, 'u'), rule)
    .transform((name) => name.normalize('NFC'))

export const SpaceName = matching(
  NAME,
  'must be a name such as projects/apollo, of letters, digits and _ . -',
)

export const SpacePattern = matching(
  `${NAME}(?:/\\*)?`,
  'must be a name such as projects/apollo, or projects/* for all under it',
)

export function coversSpace(pattern: string, name: string): boolean {
  return pattern.endsWith('/*') ? name.startsWith(pattern.slice(0, -1)) : pattern === name
}
