import { z } from 'zod'
import { count, defineOperation } from '../../core/api/operation.ts'
import { timeOrderedId } from '../../core/world.ts'
import { composeContext } from '../context.ts'
import { FilterShape } from '../filter.ts'
import { Explanation, explanationText } from '../search/index.ts'
import { InSpace } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { RecordView, viewOf } from '../view.ts'
import { AsOf, existing } from './inputs.ts'

const Asked = {
  space: InSpace,
  query: z.string().trim().min(1, 'must not be empty').max(8000),
  ...FilterShape,
  asOf: AsOf,
}

const Ranking = {
  ranking: z.enum(['text', 'hybrid']),
  degraded: z.string().optional().describe('Why the embeddings endpoint was not used, or not fully'),
}

// More than any budget of a sensible size holds, so that small records can fill what large ones leave.
const CONTEXT_CANDIDATES = 100

export const searchOperations = {
  'memory.search': defineOperation({
    route: 'POST /v1/memory/search',
    summary: 'The records in force that best match a query',
    scope: 'agent',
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
    async handle({ space: name, query, asOf, limit, explain, ...filter }, { principal }, spaces: Spaces) {
      const space = existing(spaces, principal, name)
      const { hits, ...ranking } = await spaces.search.find(space, {
        text: query,
        limit,
        filter,
        asOfMs: asOf,
        explain,
      })
      const items = hits.map(({ record, score, explain: why }) =>
        Object.assign(viewOf(space, record), {
          score,
          explain: why && { ...why, summary: explanationText(why) },
        }),
      )
      return { items, ...ranking }
    },
  }),

  'memory.context': defineOperation({
    route: 'POST /v1/memory/context',
    summary: 'The best records that fit a budget, as text for a prompt. What is handed out is audited',
    scope: 'agent',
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
      { space: name, query, asOf, budget, limit = CONTEXT_CANDIDATES, ...filter },
      { principal },
      spaces: Spaces,
    ) {
      const { core, search } = spaces
      const space = existing(spaces, principal, name)
      const { hits, ...ranking } = await search.find(space, {
        text: query,
        limit,
        filter,
        asOfMs: asOf,
        explain: false,
      })
      const { text, used } = composeContext(
        name,
        hits.map(({ record }) => record),
        budget,
      )
      const id = timeOrderedId(core.random, core.clock.now())
      // Not the query, which may quote what is later forgotten.
      const records = used.map(({ key, revision }) => ({ key, revision }))
      if (used.length > 0)
        await core.transact((work) =>
          work.audit('memory.context', { context: id, space: name, records, by: principal.name }),
        )
      return {
        id,
        text,
        items: used.map((record) => viewOf(space, record)),
        omitted: hits.length - used.length,
        ...ranking,
      }
    },
  }),
}
