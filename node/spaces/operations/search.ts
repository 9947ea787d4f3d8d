import { z } from 'zod'
import { count, defineOperation } from '../../core/api/operation.ts'
import { timeOrderedId } from '../../core/world.ts'
import { composeContext } from '../context.ts'
import { FilterShape } from '../filter.ts'
import { type From, type Sourced, searchPeer } from '../remote/reader.ts'
import { Explanation, explanationText, type Found, type Hit, type Query } from '../search/index.ts'
import type { Spaces } from '../spaces.ts'
import { RecordView, viewOf } from '../view.ts'
import { AsOf, existing, Whose } from './inputs.ts'

const Asked = {
  ...Whose,
  query: z.string().trim().min(1, 'must not be empty').max(8000),
  ...FilterShape,
  asOf: AsOf,
}

const Ranking = {
  ranking: z.enum(['text', 'hybrid']),
  degraded: z
    .string()
    .optional()
    .describe('Why the embeddings endpoint was not fully used, or a copy stood in for the peer'),
}

// More than any budget of a sensible size holds, so that small records can fill what large ones leave.
const CONTEXT_CANDIDATES = 100

async function find(
  spaces: Spaces,
  { from, ...asked }: Omit<From, 'from'> & Partial<Pick<From, 'from'>>,
  query: Query,
): Promise<Omit<Found, 'hits'> & { hits: (Hit & Sourced)[] }> {
  if (from !== undefined) return searchPeer(spaces, { ...asked, from, asOf: query.asOfMs }, query)
  const space = existing(spaces, asked.principal, asked.space)
  const source = spaces.copies.sourceOf(space)
  const { hits, ...ranking } = await spaces.search.find(space, query)
  return { hits: hits.map((hit) => Object.assign(hit, { source })), ...ranking }
}

export const searchOperations = {
  'memory.search': defineOperation({
    route: 'POST /v1/memory/search',
    isRead: true,
    summary: 'The records in force that best match a query',
    scope: 'attempt',
    input: z.strictObject({ ...Asked, limit: count(100).prefault(10), explain: z.boolean().default(false) }),
    output: z.object({
      items: z.array(
        RecordView.extend({
          score: z.number(),
          explain: Explanation.extend({ summary: z.string() }).optional(),
        }),
      ),
      ...Ranking,
    }),
    async handle({ space, from, query, asOf, limit, explain, ...filter }, { principal }, spaces: Spaces) {
      const { hits, ...ranking } = await find(
        spaces,
        { principal, space, from },
        {
          text: query,
          limit,
          filter,
          asOfMs: asOf,
          explain,
        },
      )
      const items = hits.map(({ source, record, score, explain: why }) =>
        Object.assign(viewOf(source, record), {
          score,
          explain: why && { ...why, summary: explanationText(why) },
        }),
      )
      return { items, ...ranking }
    },
  }),

  'memory.context': defineOperation({
    route: 'POST /v1/memory/context',
    isRead: true,
    summary: 'The best records that fit a budget, as text for a prompt. What is handed out is audited',
    scope: 'attempt',
    input: z.strictObject({
      ...Asked,
      budget: count(4_000_000)
        .prefault(8000)
        .describe('Characters, of which a token of English has about four'),
      limit: count(CONTEXT_CANDIDATES).optional().describe('At most this many records'),
    }),
    output: z.object({
      id: z.string().describe('Names this context in the audit log'),
      text: z.string(),
      items: z.array(RecordView),
      omitted: z.number().describe('How many matches did not fit'),
      ...Ranking,
    }),
    async handle(
      { space, from, query, asOf, budget, limit = CONTEXT_CANDIDATES, ...filter },
      { principal },
      spaces: Spaces,
    ) {
      const { core } = spaces
      const { hits, ...ranking } = await find(
        spaces,
        { principal, space, from },
        {
          text: query,
          limit,
          filter,
          asOfMs: asOf,
          explain: false,
        },
      )
      const { text, used } = composeContext(hits, budget)
      const id = timeOrderedId(core.random, core.clock.now())
      await core.transact((work) => {
        for (const [name, { from: peer }] of new Map(used.map(({ source }) => [source.name, source]))) {
          // Not the query, which may quote what is later forgotten.
          const records = used
            .filter(({ source }) => source.name === name)
            .map(({ record: { key, revision } }) => ({ key, revision }))
          work.audit('memory.context', { context: id, space: name, peer, records, by: principal.name })
        }
      })
      return {
        id,
        text,
        items: used.map(({ source, record }) => viewOf(source, record)),
        omitted: hits.length - used.length,
        ...ranking,
      }
    },
  }),
}
