import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import { readShape } from '../../../protocol/shape.ts'
import {
  findFileFault,
  Kind,
  readSkill,
  SkillBody,
  SkillName,
  toFolder,
  toPrompt,
} from '../../../protocol/skill.ts'
import { type Content, Metadata, Scope, Trust } from '../../../protocol/spaces/record.ts'
import { count, defineOperation, listOf } from '../../core/api/operation.ts'
import {
  authorize,
  existing,
  explainAbsence,
  InSpace,
  type Reading,
  readCurrent,
  readHead,
  readRevision,
} from '../../spaces/index.ts'
import { isApprovedHere } from '../active.ts'
import { completed, Proposed, propose } from '../propose.ts'
import { keyOf, Named, type Skills } from '../skills.ts'

const Summary = z.object({
  key: z.string(),
  name: z.string(),
  description: z.string(),
  revision: z.number(),
  writer: z.string(),
  trust: Trust,
  updatedAt: z.string(),
  isActive: z.boolean().describe("This node's operator approved it, so it is compiled"),
})

const MAX_QUERY_LENGTH = 8000
/** Checkpoints, traces and feedback would crowd out what is worth knowing. */
const REMEMBERED = ['profile', 'memory']

const Names = z.array(Named.name).max(1000).optional()

function summaryOf(
  { key, revision, writer, trust, at, content }: Reading,
  isActive: boolean,
): z.output<typeof Summary> {
  const { description } = readSkill(key, content)
  return {
    key,
    name: key.slice(key.indexOf('/') + 1),
    description,
    revision,
    writer,
    trust,
    updatedAt: timestamp(at),
    isActive,
  }
}

/** Of a kind, all or the named. A name that is not active is refused, since an agent must not run without its role unawares. */
function choose(active: Reading[], kind: string, names: string[] | undefined): Reading[] {
  if (names === undefined) return active.filter(({ key }) => key.startsWith(`${kind}/`))
  return [...new Set(names)].map((name) => {
    const found = active.find(({ key }) => key === keyOf({ kind, name }))
    if (found !== undefined) return found
    throw new Refusal('not_found', `there is no active ${kind} named ${name}`, {
      hint: `See "anp-node ${kind} list".`,
    })
  })
}

export const skillOperations = {
  'skills.propose': defineOperation({
    route: 'POST /v1/skills',
    summary:
      'Propose a role or skill. It is a candidate until an operator approves it. What is left out stays as it is',
    scope: 'agent',
    input: z.strictObject({
      ...Named,
      ...SkillBody.shape,
      evidence: Metadata.shape.evidence,
      untrusted: z.boolean().optional().describe("It is someone else's, and is marked as imported"),
      replaces: z.string().max(200).optional().describe('The candidate that this is an edit of'),
    }),
    output: Proposed,
    async handle(
      { space: name, kind, name: own, evidence, untrusted, replaces, ...body },
      { principal },
      skills: Skills,
    ) {
      const [space, key] = [authorize(principal, name), keyOf({ kind, name: own })]
      if ((await readHead(skills.core.store, space, key)) === undefined) readShape(SkillName, own, 'the name')
      const { writer } = skills.spaces.proposer.authorOf(principal)
      const { body: whole, author } = await completed(skills, space, { key, replaces }, body)
      const content = JSON.parse(JSON.stringify({ body: whole, evidence })) as Content
      const fault = findFileFault(readSkill(key, content))
      if (fault !== undefined) throw new Refusal('invalid_input', `${key} cannot be proposed: ${fault}`)
      return propose(skills, space, principal, {
        key,
        content,
        replaces,
        author: untrusted ? { writer, trust: 'imported' } : author,
      })
    },
  }),

  'skills.rollback': defineOperation({
    route: 'POST /v1/skills/rollback',
    summary: 'Propose an earlier revision of a role or skill, as a new candidate',
    scope: 'admin',
    input: z.strictObject({
      ...Named,
      revision: z.int().min(1).optional().describe('By default the last one before the latest change'),
    }),
    output: Proposed.extend({ revision: z.number() }),
    async handle({ space: name, revision: wanted, ...named }, { principal }, skills: Skills) {
      const { store } = skills.core
      const [space, key] = [existing(skills.spaces, principal, name), keyOf(named)]
      const head = await readHead(store, space, key)
      if (head === undefined || head.state === 'forgotten') throw await explainAbsence(store, space, key)
      const revision = wanted ?? head.revision - 1
      const {
        content,
        writer = '',
        trust = 'owner',
      } = (revision > 0 && (await readRevision(store, space, key, revision))) || {}
      if (content === undefined) {
        throw new Refusal(
          'not_found',
          `${key} has no ${wanted === undefined ? 'earlier content' : `content at revision ${wanted}`}`,
          {
            hint: `"anp-node ${named.kind} history ${named.name}" lists its revisions.`,
          },
        )
      }
      if ((await skills.governed.active(space)).some((one) => one.key === key && one.revision === revision))
        throw new Refusal('conflict', `revision ${revision} of ${key} is the active one`)
      return {
        ...(await propose(skills, space, principal, { key, content, author: { writer, trust } })),
        revision,
      }
    },
  }),

  'skills.list': defineOperation({
    route: 'GET /v1/skills',
    summary: 'The roles and skills that are in force',
    scope: 'agent',
    input: z.strictObject({ space: InSpace, kind: Kind.optional() }),
    output: listOf(Summary),
    async handle({ space: name, kind }, { principal }, { core, spaces, governed }: Skills) {
      const space = existing(spaces, principal, name)
      const records = (await governed.inForce(space)).filter(
        ({ key }) => kind === undefined || key.startsWith(`${kind}/`),
      )
      return {
        items: await Promise.all(
          records.map(async (one) => summaryOf(one, await isApprovedHere(core, space, one))),
        ),
      }
    },
  }),

  'skills.show': defineOperation({
    route: 'GET /v1/skills/show',
    summary: 'One role or skill, with the files of its folder',
    scope: 'agent',
    input: z.strictObject(Named),
    output: Summary.extend({ files: z.record(z.string(), z.string()) }),
    async handle({ space: name, ...named }, { principal }, { core, spaces, governed }: Skills) {
      const [space, key] = [existing(spaces, principal, name), keyOf(named)]
      const record = await readCurrent(core.store, space, key)
      if (record === undefined) throw await explainAbsence(core.store, space, key)
      const isActive = (await governed.active(space)).some((one) => one.key === key)
      return { ...summaryOf(record, isActive), files: toFolder(readSkill(key, record.content)) }
    },
  }),

  'skills.compile': defineOperation({
    route: 'POST /v1/skills/compile',
    isRead: true,
    summary: 'The active roles or skills, as SKILL.md folders and as text for a prompt',
    scope: 'agent',
    input: z.strictObject({ space: InSpace, kind: Named.kind, names: Names }),
    output: z.object({
      text: z.string(),
      folders: z.array(
        z.object({
          key: z.string(),
          revision: z.number(),
          name: z.string(),
          files: z.record(z.string(), z.string()),
        }),
      ),
    }),
    async handle({ space, kind, names }, { principal }, { spaces, governed }: Skills) {
      const records = choose(await governed.active(existing(spaces, principal, space)), kind, names)
      const read = records.map(({ key, revision, content }) => ({
        key,
        revision,
        skill: readSkill(key, content),
      }))
      for (const { key, skill } of read) {
        const twin = read.find((other) => other.key !== key && other.skill.name === skill.name)
        const fault =
          twin === undefined ? findFileFault(skill) : `its folder, ${skill.name}, is that of ${twin.key} too`
        if (fault !== undefined)
          throw new Refusal('conflict', `${key} cannot be compiled: ${fault}`, {
            hint: 'Propose it anew, or name the others.',
          })
      }
      return {
        text: read.map(({ skill }) => toPrompt(skill)).join('\n\n'),
        folders: read.map(({ key, revision, skill }) => ({
          key,
          revision,
          name: skill.name,
          files: toFolder(skill),
        })),
      }
    },
  }),

  'prompt.build': defineOperation({
    route: 'POST /v1/prompt',
    isRead: true,
    summary: "Text for an agent's prompt: its active roles and skills, and what it remembers of a query",
    scope: 'agent',
    input: z.strictObject({
      space: InSpace,
      query: z.string().max(1_000_000).optional(),
      roles: Names.describe('By default, all'),
      skills: Names.describe('By default, all'),
      scope: Scope.optional().describe('Of the memories'),
      budget: count(4_000_000).prefault(8000).describe('Characters of memories'),
      skillBudget: count(4_000_000)
        .prefault(32_000)
        .describe('Characters of skills. One that does not fit gives only its description'),
    }),
    output: z.object({
      text: z.string(),
      uses: z.array(z.string()).describe('The keys of its roles and skills, for the trace'),
      context: z.string().optional().describe('Names its memories in the audit log'),
    }),
    async handle(
      { space, query = '', roles, skills: named, scope, budget, skillBudget },
      asker,
      { core, spaces, governed }: Skills,
    ) {
      const active = await governed.active(existing(spaces, asker.principal, space))
      const records = [...choose(active, 'role', roles), ...choose(active, 'skill', named)]
      let left = skillBudget
      const parts = records.map(({ key, content }) => {
        const skill = readSkill(key, content)
        const whole = toPrompt(skill)
        if (skill.kind === 'role') return whole
        if (whole.length > left) return toPrompt(skill, true)
        left -= whole.length
        return whole
      })
      const asked = {
        space,
        query: query.trim().slice(0, MAX_QUERY_LENGTH).toWellFormed(),
        kinds: REMEMBERED,
        scope,
        budget,
      }
      const context =
        asked.query === ''
          ? undefined
          : ((await core.api.invoke('memory.context', asked, asker)) as { id: string; text: string })
      if (context?.text) parts.push(`# Memory\n\n${context.text}`)
      return { text: parts.join('\n\n'), uses: records.map(({ key }) => key), context: context?.id }
    },
  }),
}
