import { digestOf, hashText } from '../../../did/digest.ts'
import type { Json } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import type { FileInput } from '../../attachments/index.ts'
import type { Principal } from '../../core/api/operation.ts'
import { readJson } from '../../core/store/store.ts'
import { timeOrderedId, within } from '../../core/world.ts'
import { isUrl } from '../../identity/index.ts'
import type { Bridge } from '../bridge.ts'
import { dropUnheld, inspect, toCargo } from '../files.ts'
import { type Payload, spill, toPayload } from '../payload.ts'
import { charge, checkRoom, TASK_OVERHEAD_BYTES } from '../quota.ts'
import { advance, insert, partKey, type RequesterTask } from '../record.ts'
import { authorizeShares, type Shares } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'
import { traceOf } from '../trace.ts'
import type { Candidate, PassedOver } from './choice.ts'
import { hintFor, letterFor } from './letters.ts'
import type { Plan, Wish } from './plans.ts'

/** What a task asks of whichever worker does it. */
export type Needs = Pick<Wish, 'require' | 'maxPrice' | 'inputs'>

/** Stands for a worker that is still to be found. */
export interface Search {
  /** What is sought, by which a repeated key knows it. */
  sought: Json
  /** Those who gave terms that fit, best first. It refuses if none did. */
  run(needs: Needs, input: Json): Promise<{ fit: [Candidate, ...Candidate[]]; passedOver: PassedOver[] }>
}

/** With `bridge`, the caller accepts or refuses a peer that runs no anp-node. */
export type Target = { peer: string; capability: string; bridge?: boolean | undefined } | Search

type Named = Pick<Wish, 'address' | 'reach' | 'capability'>

export interface Delegation {
  input: unknown
  files?: FileInput[] | undefined
  maxPrice?: string | undefined
  /** WHOs, each of which the worker must be. */
  require?: string[] | undefined
  share?: Shares | undefined
  /** Milliseconds from now. */
  deadline?: number | undefined
  key?: string | undefined
  traceparent?: string | undefined
  tracestate?: string | undefined
}

/** What an idempotency key was first used for. */
interface KeyUse {
  id: string
  meaning: string
  /** Digests of the task's files: as the uploads were named, and by their names and contents. */
  uploads?: string | undefined
  files?: string | undefined
}

// A peer that answers within this time refuses before a task exists. A slower one does so by ending it.
const PREFLIGHT_MS = 3000

/** Stores a task for the outbox to deliver, and returns its id. */
export async function delegate(
  tasks: Tasks,
  target: Target,
  request: Delegation,
  principal: Principal,
): Promise<string> {
  const { core } = tasks
  const { maxPrice } = request
  const whom = 'peer' in target ? readPeer(tasks, target, principal) : target
  const address = 'address' in whom ? whom.address : undefined
  const what = 'address' in whom ? whom.capability : { find: whom.sought }
  const share = request.share?.length ? await authorizeShares(tasks, principal, request.share) : undefined
  const require = request.require?.length ? await readRules(tasks, request.require, principal) : undefined
  const input = toPayload(request.input, 'input', core.settings.limits)
  const key = request.key === undefined ? undefined : `task-key/${hashText(request.key)}`
  const named = request.files ?? []
  const earlier = key === undefined ? undefined : await readJson<KeyUse>(core.store, key)
  const uploads = named.length === 0 ? undefined : digestOf(named)
  const meaningOf = (files: string | undefined): string =>
    digestOf([what, input.digest, ...(share?.spaces ?? []), ...(files === undefined ? [] : [files])])
  // The very same uploads are known without them, since they are erased when their task ends.
  if (earlier?.uploads !== undefined && earlier.uploads === uploads)
    return repeat(tasks, earlier, meaningOf(earlier.files), address)
  const files = await inspect(tasks, named, principal)
  const contents = uploads && digestOf(files.map(({ name, digest }) => [name, digest]))
  const meaning = key === undefined ? '' : meaningOf(contents)
  if (earlier !== undefined) {
    const id = await repeat(tasks, earlier, meaning, address)
    await core.transact((work) => dropUnheld(tasks, work, named))
    return id
  }

  const deadline = request.deadline === undefined ? undefined : core.clock.now() + request.deadline
  const spilled = await spill(tasks, 'input', input, files)
  const all = spilled === undefined ? named : [...named, spilled]
  const inputs = toCargo(spilled === undefined ? files : await inspect(tasks, all), spilled !== undefined)
  const needs = { require, maxPrice, inputs }
  let wish: Wish & Pick<RequesterTask, 'choice'>
  let plan: Plan | undefined
  let bridge: Bridge | undefined
  try {
    wish = 'address' in whom ? { ...whom, ...needs } : await choose(whom, needs, input)
    if ('peer' in target) bridge = await bridgeFor(tasks, target, wish.address)
    if (bridge !== undefined) {
      if (share !== undefined) throw needsNode(wish.address, 'no space can be shared with it')
      await tasks.bridging.check(wish, input.value)
    }
    // A found worker's submit is left for the outbox to sign, where a budget's refusal leads on to the next.
    else if (wish.choice === undefined) plan = await preflight(tasks, wish, input, principal)
    await checkRoom(tasks, 'requester', plan?.worker.did ?? wish.address)
  } catch (error) {
    // The caller's own uploads stay, so that it can mend its request without sending them again.
    if (spilled !== undefined) await core.transact((work) => dropUnheld(tasks, work, [spilled]))
    throw error
  }
  const peer = plan?.worker.did ?? wish.address
  const { capability } = wish
  return core.transact(async (work) => {
    const raced = key === undefined ? undefined : await work.get<KeyUse>(key)
    if (raced !== undefined) return repeat(tasks, raced, meaning, address)
    if (all.length > 0) await tasks.attachments.claim(work, all)
    const task: RequesterTask = {
      id: timeOrderedId(core.random, work.now),
      role: 'requester',
      replica: core.replicas.id,
      trace: traceOf(core, request),
      peer,
      ...wish,
      by: principal.scope === 'agent' ? principal.name : undefined,
      share,
      state: 'queued',
      attempt: 0,
      seq: 0,
      createdAt: work.now,
      deadline,
      timeline: [],
      inputDigest: input.digest,
      bridge,
      moving: bridge === undefined && wish.inputs ? 'inputs' : undefined,
      sent: false,
      round: 0,
      key,
      account: peer,
      bytes: 0,
    }
    charge(work, task, TASK_OVERHEAD_BYTES + (spilled ? 0 : input.bytes))
    // Read back from its text, since an embedding program could change its own value after this returns.
    const isSigned =
      plan &&
      share === undefined &&
      core.outbox.isClear(peer) &&
      (await tasks.submitter.presign(work, task, plan, spilled ? null : JSON.parse(input.text)))
    if (!isSigned && !spilled) work.putText(partKey(task.id, 'input'), input.text)
    if (key !== undefined) work.put(key, { id: task.id, meaning, uploads, files: contents } satisfies KeyUse)
    const facts = { task: task.id, peer, capability, maxPrice, require, bridge: bridge?.protocol }
    work.audit('task.delegated', { ...facts, by: principal.name })
    advance(work, task, 'queued')
    insert(work, task)
    core.outbox.post(work, letterFor(task, 'submit'))
    return task.id
  })
}

function readPeer({ peers }: Tasks, target: Exclude<Target, Search>, principal: Principal): Named {
  const address = peers.bridged.get(target.peer)?.url ?? peers.addressOf(target.peer)
  return { address, reach: peers.authorize(principal, address, true), capability: target.capability }
}

export const needsNode = (url: string, so: string): Refusal =>
  new Refusal('unsupported', `${url} is no anp-node, so ${so}`, {
    hint: 'Nothing was sent. Leave that out, or have its operator run anp-node beside it.',
  })

/** A DID, a handle or a node's own URL never leads to a bridge: that would lose guarantees which the caller counts on. */
async function bridgeFor(
  { peers, bridging }: Tasks,
  { bridge: isWanted }: Exclude<Target, Search>,
  address: string,
): Promise<Bridge | undefined> {
  if (!address.startsWith('http')) {
    if (!isWanted) return undefined
    throw new Refusal('invalid_input', 'a bridge needs the URL of an ad.json or an agent card', {
      hint: 'Give that URL, or leave out --bridge.',
    })
  }
  const saved = peers.bridged.all().find(({ url }) => url === address)
  const mayBe = isWanted || address.endsWith('.json')
  const protocol =
    saved?.protocol ?? (mayBe ? await bridging.protocolAt(address, isWanted === true) : undefined)
  if (protocol !== undefined && isWanted === false)
    throw needsNode(address, 'it gives no terms, receipt or safe retry')
  return protocol && { protocol }
}

/** The WHOs of `require`, as rules. */
export async function readRules({ peers }: Tasks, whos: string[], principal: Principal): Promise<string[]> {
  const rules = await Promise.all(whos.map((who) => peers.readRule(who, principal)))
  if (principal.scope === 'admin') for (const rule of rules) peers.trust(rule)
  return rules
}

async function choose(
  search: Search,
  needs: Needs,
  input: Payload,
): Promise<Wish & Pick<RequesterTask, 'choice'>> {
  const { fit, passedOver } = await search.run(needs, input.value)
  const [{ did: address, capability, reach, why }, ...next] = fit
  return { address, capability, reach, ...needs, choice: { why, next, passedOver } }
}

/** Terms, if the peer gives them soon. A peer that is down is no reason to refuse; a plain "no" is. */
async function preflight(
  tasks: Tasks,
  wish: Wish,
  input: Payload,
  { name }: Principal,
): Promise<Plan | undefined> {
  const { core, plans } = tasks
  try {
    return await within(core.clock, PREFLIGHT_MS, plans.make(wish, input.value))
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    if (error.code !== 'did_unresolvable' || error instanceof WireRefusal) {
      const { address: peer, capability, require } = wish
      if (
        /^(credential_|status_unknown)/.test(error.code) ||
        (error.code === 'forbidden' && require !== undefined)
      ) {
        const facts = {
          peer,
          capability,
          require,
          code: error.code,
          refusedBy: error instanceof WireRefusal ? 'worker' : 'requester',
        }
        await core.transact((work) => work.audit('task.refused', { ...facts, by: name }))
      }
      if (error.retryable) return undefined
      throw new Refusal(error.code, error.message, { hint: hintFor(tasks, wish.capability, error) })
    }
    const cause = error.cause instanceof Refusal ? error.cause : undefined
    if (cause?.retryable) return undefined
    throw cause?.code === 'forbidden' ? cause : error
  }
}

/** A search has no `address`: its key stands for the task, whoever has that by now. */
async function repeat(
  { open, peers, core }: Tasks,
  use: KeyUse,
  meaning: string,
  address: string | undefined,
): Promise<string> {
  const task = await open.read(use.id)
  if (task?.role !== 'requester') {
    throw new Refusal(
      'stale',
      `this key made the task ${use.id}, which was lost when the node was restored from a backup`,
      {
        hint: 'It may have run, so ask its worker. To have it done again, use a new key.',
      },
    )
  }
  const names = [task.address, task.peer]
  // The same peer may be named by its URL once and by its DID the next time.
  const isAmong = (one: string): boolean =>
    names.some((name) => name !== undefined && core.lineage.same(name, one))
  const samePeer =
    address === undefined || isAmong(address) || (isUrl(address) && isAmong(await peers.didAt(address)))
  if (use.meaning === meaning && samePeer) return use.id
  throw new Refusal(
    'idempotency_conflict',
    'this key was used for a task with another peer, capability, search, input, files or share',
    {
      hint: 'Use a new key for a new task.',
    },
  )
}
