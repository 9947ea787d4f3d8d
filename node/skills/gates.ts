// What the operator has set for candidates to pass. Only these commands ever run: nothing in a candidate can name one.
import { isAbsolute } from 'node:path'
import { z } from 'zod'
import { parseDuration } from '../../config/units.ts'
import { AnyJson } from '../../protocol/shape.ts'
import { kindOf } from '../../protocol/spaces/record.ts'
import type { Skills } from './skills.ts'

export const EVERY = '*'
const LONGEST_TIMEOUT_MS = 3_600_000

const Argv = z
  .array(
    z
      .string()
      .max(32_000)
      .regex(/^[^\0]*$/, 'must be text'),
    {
      error:
        'must be a list of a program and its arguments, such as [python, check.py], since no shell reads it',
    },
  )
  .min(1)
  .max(256)
  .refine(([program = '']) => /^[^-]/.test(program) && !program.includes('{'), 'must begin with a program')

const Texts = z.union([z.string().min(1), z.array(z.string().min(1)).min(1)])

const Expectations = z
  .strictObject({
    contains: Texts.optional(),
    excludes: Texts.optional(),
    matches: z.string().min(1).optional().describe('A regular expression'),
    equals: AnyJson.optional().describe('The output less the space around it, or read as JSON'),
    schema: AnyJson.optional().describe('Of the output, read as JSON'),
  })
  .refine((given) => Object.keys(given).length > 0, 'must assert something')

const Case = z.strictObject({ name: z.string().min(1).max(200), input: AnyJson, expect: Expectations })
export type Case = z.output<typeof Case>

export const Gates = z.strictObject({
  validate: z.array(Argv).max(16).default([]).describe('Each must exit 0'),
  replay: z
    .strictObject({
      command: Argv.describe("Gets a case's input on standard input, and prints the agent's output"),
      threshold: z
        .number()
        .gt(0)
        .max(1, 'must be a share of at most 1, such as 0.9')
        .default(1)
        .describe('The share of cases that must pass'),
      cases: z.array(Case).min(1).max(500),
    })
    .optional(),
  distill: Argv.optional().describe(
    'Gets the instructions, feedback and traces as JSON, and prints new instructions',
  ),
  timeout: z
    .string()
    .refine(
      (text) => (parseDuration(text) ?? 0) > 0 && (parseDuration(text) as number) <= LONGEST_TIMEOUT_MS,
      'must be a duration such as 60s, of at most 1h',
    )
    .default('60s')
    .describe('For each run of a command'),
  maxOutput: z
    .int()
    .min(1)
    .max(2 ** 24)
    .default(2 ** 20)
    .describe('Bytes that a run may print'),
  cwd: z.string().refine(isAbsolute, 'must be an absolute path').optional(),
  user: z.string().min(1).optional(),
})
export type Gates = z.output<typeof Gates>

export interface GatesRow {
  space: string
  /** A record's key, or its kind and `*`. */
  key: string
  gates: Gates
}

export const rowName = (space: string, key: string): string => `${space} ${key}`

/** Those of its kind, and then its own. A candidate must pass both. */
export function gatesFor({ gates }: Skills, space: string, key: string): Gates[] {
  return [`${kindOf(key)}/${EVERY}`, key].flatMap((one) => gates.get(rowName(space, one))?.gates ?? [])
}
