import { z } from 'zod'
import { Refusal } from '../../did/refusal.ts'
import { TypedPrice } from '../../protocol/price.ts'
import { Name } from '../../protocol/shape.ts'
import { count, defineOperation } from '../core/api/operation.ts'
import { Peer, Who } from '../identity/index.ts'
import { createTask, Order, readRules, type Search, Task } from '../tasks/index.ts'
import { Found, find } from './find.ts'
import { findWorkers } from './hire.ts'
import type { Hiring } from './hiring.ts'

const Sought = {
  query: z.string().max(1000).optional().describe('What is needed, in words. The directories see it'),
  capability: Name.optional().describe('Only offers of exactly this name'),
  tags: z.array(z.string().min(1).max(200)).max(16).optional().describe('Only offers with all of these'),
  directories: z.array(Peer).max(16).optional().describe('To ask in place of those that this node uses'),
}

export const hiringOperations = {
  'agents.find': defineOperation({
    route: 'POST /v1/find',
    isRead: true,
    summary: 'Search several directories at once, and verify and merge what they give',
    scope: 'agent',
    input: z.strictObject({
      ...Sought,
      maxPrice: TypedPrice.optional().describe('Only offers that are free, or within this in its currency'),
      require: z.array(Who).max(8).optional().describe('Rules that the agent must meet, all of them'),
      limit: count(100).prefault(20),
    }),
    output: Found,
    async handle({ limit, require = [], ...sought }, { principal }, hiring: Hiring) {
      const rules = await readRules(hiring.tasks, require, principal)
      return find(hiring, { ...sought, require: rules, principal }, limit)
    },
  }),

  'tasks.hire': defineOperation({
    route: 'POST /v1/hire',
    summary: 'Find workers, agree terms with the best few, and delegate a task to the best of those',
    scope: 'agent',
    input: z.strictObject({ ...Sought, ...Order.shape }),
    output: Task,
    carriesValue: true,
    handle({ query = '', capability, tags = [], directories, ...order }, asker, hiring: Hiring) {
      if (query.trim() === '' && capability === undefined && tags.length === 0) {
        throw new Refusal('invalid_input', 'nothing says what kind of worker is needed', {
          hint: 'Give a query, a capability or a tag.',
        })
      }
      const quest = { query, capability, tags, directories, principal: asker.principal }
      const search: Search = {
        sought: [query, capability ?? null, tags],
        run: (needs, input) =>
          findWorkers(hiring, { ...quest, ...needs }, { needs, input, wantedMs: order.deadline }),
      }
      return createTask(hiring.tasks, search, order, asker)
    },
  }),
}
