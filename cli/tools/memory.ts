import { z } from 'zod'
import type { OutputOf } from '../../client/calls.ts'
import { marked } from '../../client/for-model.ts'
import { isGoverned, isOthers, Metadata, type Trust } from '../../protocol/spaces/record.ts'
import { CliError } from '../errors.ts'
import { defineTool } from './tool.ts'

const Key = z.string().min(1).describe('As recall or remember gave it')
const Untrusted = z
  .boolean()
  .optional()
  .describe('Set it when the words come from a peer, a web page or a document, and not from you or your user')

const WAITS = 'It waits for an operator, and is not in force until they approve it. You cannot approve it.'

/** A record of a peer's space may claim any trust there. */
const worded = (words: object, trust: Trust | undefined, from?: string): object =>
  from !== undefined || trust === undefined || isOthers(trust) ? marked(words) : words

function recordOf({
  key,
  revision,
  trust,
  updatedAt,
  from,
  title,
  body,
  tags,
}: OutputOf<'state.get'>): object {
  return { key, revision, trust, updatedAt, from, ...worded({ title, body, tags }, trust, from) }
}

const standing = (review: string | undefined): object =>
  review === undefined ? { stored: true } : { stored: false, review, note: WAITS }

export const MEMORY_TOOLS = {
  recall: defineTool({
    description:
      'Search long-term memory, which every harness of this agent shares. Use it before you start on something that may have come up before. Gives the best matches first, each with its key and revision.',
    input: z.strictObject({
      query: z.string().min(1).describe('Words or a question'),
      kinds: z
        .array(z.string())
        .default(['memory', 'profile'])
        .describe('Also: skill, role, feedback, evidence, task, artifact'),
      from: z
        .string()
        .min(1)
        .optional()
        .describe('A peer that has shared memory with this node, to search that instead'),
      limit: z.int().min(1).max(50).default(8),
    }),
    isRead: true,
    isOutward: true,
    async run(asked, { client, space }, signal) {
      const { items } = await client.memory.search(
        { ...asked, space: asked.from === undefined ? space : undefined },
        { signal },
      )
      return { memories: items.map(recordOf) }
    },
  }),

  remember: defineTool({
    description:
      'Keep one fact, preference or decision for later conversations and other harnesses. Write it so that it stands alone. Saying the same again adds nothing. To correct a memory use revise, and for standing instructions use propose. Never store a secret.',
    input: z.strictObject({
      text: z.string().min(1),
      kind: z
        .enum(['memory', 'profile'])
        .default('memory')
        .describe('profile is for lasting facts about the user'),
      tags: z.array(z.string()).optional(),
      untrusted: Untrusted,
    }),
    async run({ text, ...more }, { client, space }, signal) {
      const { key, revision, review } = await client.memory.add({ ...more, space, body: text }, { signal })
      return { key, revision, ...standing(review) }
    },
  }),

  revise: defineTool({
    description:
      'Replace the text of a memory that is wrong or out of date. The earlier text stays in its history.',
    input: z.strictObject({
      key: Key,
      text: z.string().min(1).describe('All of the new text'),
      revision: z
        .int()
        .min(1)
        .optional()
        .describe('The revision that you read. If it has changed since, nothing is written'),
      untrusted: Untrusted,
    }),
    async run({ key, text, revision, untrusted }, { client, space }, signal) {
      if (isGoverned(key))
        throw new CliError('forbidden', 'a role or skill cannot be revised', 'Use propose.')
      const record = await client.state.get({ space, key }, { signal })
      if (record.body === text) return { key, revision: record.revision, ...standing(undefined) }
      const { mediaType: _mediaType, ...kept } = Object.fromEntries(
        Object.entries(record).filter(([name]) => name in Metadata.shape),
      )
      // Rewording another's text does not make it the agent's.
      const said = { ...kept, body: text, untrusted: untrusted || isOthers(record.trust) }
      const outcome = await client.state.put(
        { ...said, space, key, ifRevision: revision ?? record.revision },
        { signal },
      )
      const { disposition, code = 'conflict', message = disposition, hint, review, records } = outcome
      if (disposition !== 'commit' && review === undefined) throw new CliError(code, message, hint)
      return { key, revision: records[0]?.revision, ...standing(review) }
    },
  }),

  history: defineTool({
    description: 'Show the revisions of a memory, role or skill: what each said, who wrote it and when.',
    input: z.strictObject({
      key: Key,
      limit: z.int().min(1).max(50).default(10),
      cursor: z.string().optional().describe('The next of the last answer'),
    }),
    isRead: true,
    async run(asked, { client, space }, signal) {
      const { items, next } = await client.memory.history({ ...asked, space }, { signal })
      const revisions = items.map(({ revision, change, at, writer, trust, content }) => ({
        revision,
        change,
        at,
        writer,
        trust,
        ...(content && worded({ title: content.title, body: content.body }, trust)),
      }))
      return { revisions, next }
    },
  }),

  feedback: defineTool({
    description:
      'Record how a role, skill or task worked out, above all when the user corrects you. An operator can later distill such notes into a better version. It changes no instruction by itself.',
    input: z.strictObject({
      about: z.string().min(1).describe("A key such as skill/refunds or role/support, or a task's handle"),
      comment: z.string().min(1).describe('What to do, or keep doing, next time'),
      rating: z.enum(['good', 'bad']).optional(),
      untrusted: Untrusted,
    }),
    async run(said, { client, space }, signal) {
      const { key, review } = await client.feedback.add({ ...said, space }, { signal })
      return { key, ...standing(review) }
    },
  }),

  propose: defineTool({
    description:
      'Propose a skill (how to do one kind of work) or a role (standing instructions), new or in place of the one of that name. It is only a candidate: it takes effect once it has passed its checks and an operator has approved it.',
    input: z.strictObject({
      kind: z.enum(['skill', 'role']).default('skill'),
      name: z.string().min(1).describe('Lower-case words with hyphens, such as handle-refunds'),
      description: z.string().min(1).optional().describe('What it does, and when to use it'),
      instructions: z.string().min(1).describe('All of them, in markdown'),
      files: z
        .record(z.string(), z.string())
        .optional()
        .describe('Text files beside it, by their relative paths. Leave it out to keep those that it has'),
      replaces: z.string().optional().describe('A candidate of yours that this is an edit of'),
      untrusted: Untrusted,
    }),
    async run(proposal, { client, space }, signal) {
      const { id, key } = await client.skills.propose({ ...proposal, space }, { signal })
      return { candidate: id, key, note: WAITS }
    },
  }),
}
