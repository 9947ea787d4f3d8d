import { z } from 'zod'
import { Refusal } from '../../../did/refusal.ts'
import { Name } from '../../../protocol/shape.ts'
import { SpacePattern } from '../../../protocol/spaces/name.ts'
import { defineOperation, listOf, Paging, pageOf } from '../../core/api/operation.ts'
import type { Identity } from '../identity.ts'
import { Who } from './peers.ts'

const Scope = z.enum(['agent', 'admin', 'a2a'], { error: 'must be agent, admin or a2a' })
const Token = z.object({
  name: z.string(),
  scope: Scope,
  peers: z.array(z.string()),
  spaces: z.array(z.string()).optional(),
  mayShare: z.boolean().optional(),
  readOnly: z.boolean().optional(),
  createdAt: z.string(),
})

export const tokenOperations = {
  'tokens.create': defineOperation({
    route: 'POST /v1/tokens',
    summary: 'Make a token for the local API, or for a caller by A2A. It is shown only once',
    scope: 'admin',
    input: z.strictObject({
      name: Name,
      scope: Scope,
      peers: z.array(Who).max(1000).default([]),
      spaces: z.array(SpacePattern).max(1000).default([]).describe('Without any, the default one'),
      mayShare: z
        .boolean()
        .default(false)
        .describe('Whether an agent may share those spaces with those peers'),
      readOnly: z
        .boolean()
        .default(false)
        .describe('Whether an agent may only look, and change or delegate nothing'),
    }),
    output: Token.extend({ token: z.string() }),
    async handle(
      { name, scope, peers: named, spaces, mayShare, readOnly },
      { principal },
      { core, peers }: Identity,
    ) {
      if (scope === 'admin' && named.length + spaces.length > 0) {
        throw new Refusal('invalid_input', 'an admin token cannot be limited to peers or spaces', {
          hint: 'Use the scope agent.',
        })
      }
      if (scope === 'a2a' && (named.length + spaces.length > 0 || mayShare)) {
        throw new Refusal('invalid_input', 'a token for A2A reaches no peers or spaces', {
          hint: `It may call the offers that have --allow token:${name}.`,
        })
      }
      if (readOnly && (scope !== 'agent' || mayShare))
        throw new Refusal(
          'invalid_input',
          'only an agent token that shares nothing can be one that only reads',
        )
      const rules = await Promise.all(
        named.map(async (who) => peers.bridged.get(who)?.url ?? peers.readRule(who, principal)),
      )
      return core.api.tokens.create(
        {
          name,
          scope,
          peers: rules,
          spaces,
          mayShare: mayShare || undefined,
          readOnly: readOnly || undefined,
        },
        principal,
      )
    },
  }),

  'tokens.list': defineOperation({
    route: 'GET /v1/tokens',
    summary: 'List the tokens',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(Token),
    handle: (paging, _asker, { core }: Identity) =>
      pageOf(core.api.tokens.list(), ({ name }) => name, paging),
  }),

  'tokens.self': defineOperation({
    route: 'GET /v1/token',
    summary: 'What the token of this request is, and may do',
    scope: 'attempt',
    input: z.strictObject({}),
    output: z.object({
      name: z.string(),
      scope: z.enum(['attempt', 'agent', 'admin']),
      spaces: z.array(z.string()).optional(),
      readOnly: z.boolean(),
    }),
    handle(_input, { principal }) {
      const { spaces, readOnly = false } = principal.scope === 'agent' ? principal : {}
      return { name: principal.name, scope: principal.scope, spaces, readOnly }
    },
  }),

  'tokens.revoke': defineOperation({
    route: 'DELETE /v1/tokens/{name}',
    summary: 'Revoke a token',
    scope: 'admin',
    input: z.strictObject({ name: Name }),
    output: z.object({ name: z.string() }),
    async handle({ name }, { principal }, { core }: Identity) {
      await core.api.tokens.revoke(name, principal)
      return { name }
    },
  }),
}
