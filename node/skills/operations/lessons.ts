// What agents and people say of a run, and the candidate that can be made of it.
import { z } from 'zod'
import { quote, Refusal } from '../../../did/refusal.ts'
import { AnyJson } from '../../../protocol/shape.ts'
import { readSkill, SkillBody } from '../../../protocol/skill.ts'
import { MAX_EVIDENCE, RecordKey, Scope } from '../../../protocol/spaces/record.ts'
import { type Asker, defineOperation } from '../../core/api/operation.ts'
import type { Core } from '../../core/core.ts'
import {
  existing,
  explainAbsence,
  InSpace,
  listRecords,
  type Reading,
  readCurrent,
  type Space,
} from '../../spaces/index.ts'
import { shorten } from '../../tasks/index.ts'
import { runListed } from '../command.ts'
import { gatesFor } from '../gates.ts'
import { leastOf, Proposed, propose } from '../propose.ts'
import { keyOf, Named, type Skills } from '../skills.ts'

const MAX_SOURCES = 100
const MAX_LESSON_LENGTH = 500
const LESSONS = '## Lessons'

const Said = {
  space: InSpace,
  scope: Scope.optional(),
  untrusted: z.boolean().optional().describe("The words are someone else's, and are marked as imported"),
}

const Feedback = z.object({
  about: z.string().min(1).max(300).describe("A record's key, such as skill/refunds, or a task's id"),
  rating: z.enum(['good', 'bad']).optional(),
  comment: z.string().trim().min(1).max(8000).describe('What to do, or keep doing, next time'),
})

const Outcome = { input: AnyJson.optional(), output: AnyJson.optional(), error: z.string().optional() }
const Trace = z.object({
  ...Outcome,
  steps: z
    .array(z.strictObject({ name: z.string().max(200), ...Outcome }))
    .max(1000)
    .optional(),
  uses: z.array(RecordKey).max(200).optional().describe('The roles and skills that were in its prompt'),
  harness: z.string().max(100).optional(),
})

const Kept = z.object({
  key: z.string(),
  disposition: z.enum(['commit', 'quarantine']),
  review: z.string().optional(),
})

async function keep({ api }: Core, asker: Asker, input: object): Promise<z.output<typeof Kept>> {
  // Read back from its text, so that a member which was left out is not there at all.
  return Kept.parse(await api.invoke('memory.add', JSON.parse(JSON.stringify(input)), asker))
}

/** Feedback under a name that nothing has would never be found again. */
async function subjectOf(
  { core, spaces }: Skills,
  { principal }: Asker,
  name: string,
  about: string,
): Promise<string> {
  if (z.guid().safeParse(about).success) return about
  const space = existing(spaces, principal, name)
  for (const key of about.includes('/') ? [about] : [`skill/${about}`, `role/${about}`])
    if (RecordKey.safeParse(key).success && (await readCurrent(core.store, space, key)) !== undefined)
      return key
  throw new Refusal('not_found', `${quote(about)} is no role, skill, record or task's id`, {
    hint: 'Write a key such as skill/refunds. "anp-node skill list" and "anp-node role list" have the names.',
  })
}

/** The latest that name the key and are not yet among its evidence, oldest first. */
async function sourcesOf(core: Core, space: Space, { key, content }: Reading): Promise<Reading[]> {
  const known = new Set(content.evidence?.map(({ ref }) => ref))
  const sources: Reading[] = []
  for (const [prefix, path] of [
    ['feedback/', 'body.about'],
    ['evidence/', 'body.uses'],
  ] as const) {
    const takes = (record: Reading): boolean => !known.has(record.key) && !record.head.isWithheld
    const found: Reading[] = []
    let cursor: string | undefined
    do {
      const listing = { filter: { where: { [path]: key } }, prefix, all: false, takes, cursor }
      const page = await listRecords(core, space, {
        ...listing,
        limit: MAX_SOURCES - found.length,
        maxBytes: Number.POSITIVE_INFINITY,
      })
      found.push(...page.found.map(({ record }) => record))
      cursor = page.next
    } while (cursor !== undefined && found.length < MAX_SOURCES)
    sources.push(...found)
  }
  return sources.sort((a, b) => a.seq - b.seq)
}

function lessonsIn({ key, content: { body } }: Reading): string[] {
  if (key.startsWith('feedback/')) return [Feedback.safeParse(body).data?.comment ?? []].flat()
  const { error, steps = [] } = Trace.safeParse(body).data ?? {}
  const failed = steps.flatMap((step) => (step.error ? `${step.name} has failed with: ${step.error}` : []))
  return failed.length > 0 || !error ? failed : [`A run has failed with: ${error}`]
}

/** With no model at hand, each new comment and failure becomes a line for the operator to keep, edit or drop. */
function withLessons(instructions: string, sources: Reading[]): { instructions: string; used: Reading[] } {
  const lines = new Set<string>()
  const used = sources.filter((source) => {
    const fresh = lessonsIn(source)
      .map((text) => `- ${shorten(text.replace(/\s+/g, ' '), MAX_LESSON_LENGTH)}`)
      .filter((line) => !instructions.includes(line))
    for (const line of fresh) lines.add(line)
    return fresh.length > 0
  })
  const isLast = instructions.match(/^#+ .*/gm)?.at(-1) === LESSONS
  return {
    instructions: [instructions.trimEnd() + (isLast ? '' : `\n\n${LESSONS}\n`), ...lines].join('\n'),
    used,
  }
}

export const lessonOperations = {
  'feedback.add': defineOperation({
    route: 'POST /v1/feedback',
    summary: 'Keep feedback on a role, a skill, a record or a task',
    scope: 'agent',
    input: z.strictObject({ ...Said, ...Feedback.shape }),
    output: Kept,
    async handle({ space, scope, untrusted, ...said }, asker, skills: Skills) {
      const body = { ...said, about: await subjectOf(skills, asker, space, said.about) }
      return keep(skills.core, asker, { space, scope, untrusted, kind: 'feedback', body })
    },
  }),

  'traces.add': defineOperation({
    route: 'POST /v1/traces',
    summary: 'Keep what an agent did in one run, as evidence',
    scope: 'agent',
    input: z.strictObject({ ...Said, ...Trace.shape }),
    output: Kept,
    handle: ({ space, scope, untrusted, ...body }, asker, { core }: Skills) =>
      keep(core, asker, { space, scope, untrusted, kind: 'evidence', type: 'trace', body }),
  }),

  'skills.distill': defineOperation({
    route: 'POST /v1/skills/distill',
    summary: 'Make a candidate of a role or skill and the feedback and traces that name it',
    scope: 'admin',
    input: z.strictObject(Named),
    output: Proposed.extend({ sources: z.array(z.string()) }),
    async handle({ space: name, ...named }, { principal, signal }, skills: Skills) {
      const { core, spaces } = skills
      const [space, key] = [existing(spaces, principal, name), keyOf(named)]
      const record = await readCurrent(core.store, space, key)
      if (record === undefined) throw await explainAbsence(core.store, space, key)
      const skill = readSkill(key, record.content)
      const sources = await sourcesOf(core, space, record)
      const gates = gatesFor(skills, name, key).findLast(({ distill }) => distill !== undefined)
      let { instructions, used } =
        gates === undefined ? withLessons(skill.instructions, sources) : { instructions: '', used: sources }
      if (used.length === 0) {
        throw new Refusal('not_found', `no new feedback or failed trace names ${key}`, {
          hint: `Add some with "anp-node ${named.kind} feedback ${named.name} TEXT".`,
        })
      }
      if (gates?.distill !== undefined) {
        const of = (kind: string): object[] =>
          used
            .filter((one) => one.key.startsWith(kind))
            .map(({ trust, content }) => ({ trust, body: content.body }))
        const input = JSON.stringify({
          key,
          instructions: skill.instructions,
          feedback: of('feedback/'),
          traces: of('evidence/'),
        })
        const ran = await skills.runs.run(() =>
          core.jobs.stoppable(signal, (stop) =>
            runListed(skills, { argv: gates.distill as string[], gates, skill, input, signal: stop }),
          ),
        )
        const fault = ran.fault ?? (ran.stdout.trim() === '' ? 'it printed nothing' : undefined)
        if (fault !== undefined)
          throw new Refusal('handler_failed', `the command that distills failed: ${fault}`, {
            hint: ran.stderr.trim().slice(-500).toWellFormed() || undefined,
          })
        instructions = ran.stdout
      }
      const { kind: _kind, name: _name, ...body } = skill
      const evidence = [
        ...(record.content.evidence ?? []),
        ...used.map((one) => ({ ref: one.key, relation: 'derived' as const })),
      ]
      const { automerge: _, ...metadata } = record.content
      const content = {
        ...metadata,
        body: SkillBody.parse({ ...body, instructions }),
        evidence: evidence.slice(-MAX_EVIDENCE),
      }
      const { writer, trust } = leastOf([record, ...used]) as Reading
      const proposed = await propose(skills, space, principal, {
        key,
        content: content as Reading['content'],
        author: { writer, trust },
      })
      return { ...proposed, sources: used.map((one) => one.key) }
    },
  }),
}
