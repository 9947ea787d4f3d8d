import type { z } from 'zod'
import type { Operations } from '../node/operations.ts'
import { ATTACHMENTS_ROUTES } from './routes/attachments.ts'
import { BRIDGES_ROUTES } from './routes/bridges.ts'
import { BUDGETS_ROUTES } from './routes/budgets.ts'
import { CRAWL_ROUTES } from './routes/crawl.ts'
import { DIRECTORY_ROUTES } from './routes/directory.ts'
import { HIRING_ROUTES } from './routes/hiring.ts'
import { HUB_ROUTES } from './routes/hub.ts'
import { LEDGER_ROUTES } from './routes/ledger.ts'
import { MESSAGES_ROUTES } from './routes/messages.ts'
import { PAIRING_ROUTES } from './routes/pairing.ts'
import { REPUTATION_ROUTES } from './routes/reputation.ts'
import { SKILLS_ROUTES } from './routes/skills.ts'
import { TRANSFERS_ROUTES } from './routes/transfers.ts'

export type OperationName = keyof Operations

/** Written out, so that the client needs nothing of the node at run time. The compiler holds it to the definitions. */
export const ROUTES: { [Name in OperationName]: Operations[Name]['route'] } = {
  ...ATTACHMENTS_ROUTES,
  ...MESSAGES_ROUTES,
  ...HUB_ROUTES,
  ...PAIRING_ROUTES,
  ...BUDGETS_ROUTES,
  ...LEDGER_ROUTES,
  ...DIRECTORY_ROUTES,
  ...CRAWL_ROUTES,
  ...REPUTATION_ROUTES,
  ...HIRING_ROUTES,
  ...BRIDGES_ROUTES,
  ...SKILLS_ROUTES,
  ...TRANSFERS_ROUTES,
  'allow.add': 'POST /v1/allow',
  'allow.list': 'GET /v1/allow',
  'allow.remove': 'POST /v1/allow/remove',
  'audit.list': 'GET /v1/audit',
  'audit.verify': 'GET /v1/audit/verify',
  'blocks.add': 'POST /v1/blocks',
  'blocks.list': 'GET /v1/blocks',
  'blocks.remove': 'DELETE /v1/blocks/{who}',
  'console.link': 'POST /v1/console/links',
  'credentials.add': 'POST /v1/credentials',
  'credentials.issue': 'POST /v1/credentials/issue',
  'credentials.list': 'GET /v1/credentials',
  'credentials.present': 'POST /v1/presentations',
  'credentials.remove': 'DELETE /v1/credentials/{id}',
  'credentials.resume': 'POST /v1/credentials/{id}/resume',
  'credentials.revoke': 'POST /v1/credentials/{id}/revoke',
  'credentials.show': 'GET /v1/credentials/{id}',
  'credentials.suspend': 'POST /v1/credentials/{id}/suspend',
  'credentials.verify': 'POST /v1/credentials/verify',
  'grants.approve': 'POST /v1/grants/{id}/approve',
  'grants.delegate': 'POST /v1/grants/{id}/delegate',
  'grants.deny': 'POST /v1/grants/{id}/deny',
  'grants.list': 'GET /v1/grants',
  'grants.preview': 'POST /v1/grants/preview',
  'grants.revoke': 'POST /v1/grants/{id}/revoke',
  'grants.show': 'GET /v1/grants/{id}',
  'keys.apply': 'POST /v1/keys/apply',
  'keys.deactivate': 'POST /v1/keys/deactivate',
  'keys.dropRoot': 'POST /v1/keys/root/drop',
  'keys.exportRoot': 'POST /v1/keys/root/export',
  'keys.list': 'GET /v1/keys',
  'keys.rotate': 'POST /v1/keys/rotate',
  'memory.add': 'POST /v1/memory',
  'memory.consent': 'POST /v1/memory/consent',
  'memory.context': 'POST /v1/memory/context',
  'memory.follow': 'POST /v1/memory/follow',
  'memory.forget': 'POST /v1/memory/forget',
  'memory.gc': 'POST /v1/memory/gc',
  'memory.history': 'GET /v1/memory/history',
  'memory.list': 'POST /v1/memory/list',
  'memory.request': 'POST /v1/memory/request',
  'memory.search': 'POST /v1/memory/search',
  'memory.share': 'POST /v1/memory/share',
  'node.activity': 'GET /v1/activity',
  'node.doctor': 'GET /v1/doctor',
  'node.move': 'POST /v1/move',
  'node.reload': 'POST /v1/reload',
  'restore.confirm': 'POST /v1/restore/confirm',
  'node.status': 'GET /v1/status',
  'node.stop': 'POST /v1/stop',
  'offers.add': 'POST /v1/offers',
  'offers.list': 'GET /v1/offers',
  'offers.remove': 'DELETE /v1/offers/{name}',
  'offers.show': 'GET /v1/offers/{name}',
  'peers.add': 'POST /v1/peers',
  'peers.list': 'GET /v1/peers',
  'peers.match': 'POST /v1/peers/{peer}/match',
  'peers.remove': 'DELETE /v1/peers/{name}',
  'peers.show': 'GET /v1/peers/{peer}',
  'peers.terms': 'POST /v1/peers/{peer}/terms',
  'reviews.approve': 'POST /v1/reviews/{id}/approve',
  'reviews.list': 'GET /v1/reviews',
  'reviews.reject': 'POST /v1/reviews/{id}/reject',
  'reviews.show': 'GET /v1/reviews/{id}',
  'spaces.list': 'GET /v1/spaces',
  'spaces.remove': 'POST /v1/spaces/remove',
  'spaces.retain': 'POST /v1/spaces/retain',
  'spaces.show': 'GET /v1/spaces/show',
  'state.cancelHandoff': 'POST /v1/state/handoff/cancel',
  'state.edit': 'POST /v1/state/edit',
  'state.export': 'POST /v1/state/export',
  'state.exportCommits': 'GET /v1/state/export/commits',
  'state.exportRecords': 'GET /v1/state/export/records',
  'state.get': 'GET /v1/state/record',
  'state.handoff': 'POST /v1/state/handoff',
  'state.hash': 'GET /v1/state/hash',
  'state.log': 'GET /v1/state/log',
  'state.migrate': 'POST /v1/state/migrate',
  'state.outcome': 'GET /v1/state/sent/{number}',
  'state.propose': 'POST /v1/state/propose',
  'state.put': 'POST /v1/state/put',
  'state.remove': 'POST /v1/state/remove',
  'state.resend': 'POST /v1/state/sent/{number}/resend',
  'state.restore': 'POST /v1/state/restore',
  'state.sent': 'GET /v1/state/sent',
  'state.verify': 'GET /v1/state/verify',
  'tasks.answer': 'POST /v1/tasks/{id}/answer',
  'tasks.cancel': 'POST /v1/tasks/{id}/cancel',
  'tasks.create': 'POST /v1/tasks',
  'tasks.export': 'GET /v1/tasks/{id}/evidence',
  'tasks.get': 'GET /v1/tasks/{id}',
  'tasks.list': 'GET /v1/tasks',
  'tasks.release': 'DELETE /v1/tasks/{id}/files',
  'tasks.trail': 'GET /v1/tasks/{id}/trail',
  'tasks.verify': 'GET /v1/tasks/{id}/verdict',
  'tokens.create': 'POST /v1/tokens',
  'tokens.list': 'GET /v1/tokens',
  'tokens.self': 'GET /v1/token',
  'tokens.revoke': 'DELETE /v1/tokens/{name}',
  'trust.add': 'POST /v1/trust/{name}',
  'trust.list': 'GET /v1/trust',
  'trust.remove': 'DELETE /v1/trust/{name}',
  'work.ask': 'POST /v1/work/{lease}/ask',
  'work.claim': 'POST /v1/work/claim',
  'work.complete': 'POST /v1/work/{lease}/complete',
  'work.fail': 'POST /v1/work/{lease}/fail',
  'work.heartbeat': 'POST /v1/work/{lease}/heartbeat',
  'work.progress': 'POST /v1/work/{lease}/progress',
}

export type InputOf<Name extends OperationName> = z.input<Operations[Name]['input']>
export type OutputOf<Name extends OperationName> = z.output<Operations[Name]['output']>

type CallOptions = { signal?: AbortSignal | undefined }

type Call<Name extends OperationName> =
  Record<string, never> extends InputOf<Name>
    ? (input?: InputOf<Name>, options?: CallOptions) => Promise<OutputOf<Name>>
    : (input: InputOf<Name>, options?: CallOptions) => Promise<OutputOf<Name>>

type NounOf<Name> = Name extends `${infer Noun}.${string}` ? Noun : never

/** `tasks.create` is `calls.tasks.create(…)`. */
export type Calls = {
  [Noun in NounOf<OperationName>]: {
    [Name in OperationName as Name extends `${Noun}.${infer Verb}` ? Verb : never]: Call<Name>
  }
}

export function createCalls(
  send: (name: OperationName, input: Record<string, unknown>, signal?: AbortSignal) => Promise<unknown>,
): Calls {
  const calls: Record<string, Record<string, unknown>> = {}
  for (const name of Object.keys(ROUTES) as OperationName[]) {
    const [noun = '', verb = ''] = name.split('.')
    const call = (input: Record<string, unknown> = {}, options?: CallOptions): unknown =>
      send(name, input, options?.signal)
    calls[noun] = { ...calls[noun], [verb]: call }
  }
  return calls as Calls
}
