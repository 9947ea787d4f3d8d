import { digestOf, hashText } from '../../../did/digest.ts'
import { Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import type { FileInput } from '../../attachments/index.ts'
import type { Principal } from '../../core/api/operation.ts'
import { readJson } from '../../core/store/store.ts'
import { timeOrderedId, within } from '../../core/world.ts'
import { isUrl } from '../../identity/index.ts'
import { dropUnheld, inspect, toCargo } from '../files.ts'
import { type Payload, spill, toPayload } from '../payload.ts'
import { charge, checkRoom, TASK_OVERHEAD_BYTES } from '../quota.ts'
import { advance, insert, partKey, type RequesterTask } from '../record.ts'
import { authorizeShares, type Shares } from '../sharing.ts'
import type { Tasks } from '../tasks.ts'
import { hintFor, letterFor } from './letters.ts'
import type { Plan, Wish } from './plans.ts'

export interface Delegation {
  peer: string
  capability: string
  input: unknown
  files?: FileInput[] | undefined
  maxPrice?: string | undefined
  /** WHOs, each of which the worker must be. */
  require?: string[] | undefined
  share?: Shares | undefined
  /** Milliseconds from now. */
  deadline?: number | undefined
  key?: string | undefined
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
export async function delegate(tasks: Tasks, request: Delegation, principal: Principal): Promise<string> {
  const { core, peers } = tasks
  const address = peers.addressOf(request.peer)
  const { capability, maxPrice } = request
  const reach = peers.authorize(principal, address, true)
  const share = request.share?.length ? await authorizeShares(tasks, principal, request.share) : undefined
  const require = request.require?.length
    ? await Promise.all(request.require.map((who) => peers.readRule(who, principal)))
    : undefined
  if (principal.scope === 'admin') for (const rule of require ?? []) peers.trust(rule)
  const wish: Wish = { address, reach, require, capability, maxPrice }
  const input = toPayload(request.input, 'input', core.settings.limits)
  const key = request.key === undefined ? undefined : `task-key/${hashText(request.key)}`
  const named = request.files ?? []
  const earlier = key === undefined ? undefined : await readJson<KeyUse>(core.store, key)
  const uploads = named.length === 0 ? undefined : digestOf(named)
  const meaningOf = (files: string | undefined): string =>
    digestOf([capability, input.digest, ...(share?.spaces ?? []), ...(files === undefined ? [] : [files])])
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
  wish.inputs = toCargo(spilled === undefined ? files : await inspect(tasks, all), spilled !== undefined)
  let plan: Plan | undefined
  try {
    plan = await preflight(tasks, wish, input, principal)
    await checkRoom(tasks, 'requester', plan?.worker.did ?? address)
  } catch (error) {
    // The caller's own uploads stay, so that it can mend its request without sending them again.
    if (spilled !== undefined) await core.transact((work) => dropUnheld(tasks, work, [spilled]))
    throw error
  }
  const peer = plan?.worker.did ?? address
  return core.transact(async (work) => {
    const raced = key === undefined ? undefined : await work.get<KeyUse>(key)
    if (raced !== undefined) return repeat(tasks, raced, meaning, address)
    if (all.length > 0) await tasks.attachments.claim(work, all)
    const task: RequesterTask = {
      id: timeOrderedId(core.random, work.now),
      role: 'requester',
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
      moving: wish.inputs && 'inputs',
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
    work.audit('task.delegated', { task: task.id, peer, capability, maxPrice, require, by: principal.name })
    advance(work, task, 'queued')
    insert(work, task)
    core.outbox.post(work, letterFor(task, 'submit'))
    return task.id
  })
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

async function repeat(
  { open, peers, core }: Tasks,
  use: KeyUse,
  meaning: string,
  address: string,
): Promise<string> {
  const task = (await open.read(use.id)) as RequesterTask | undefined
  const names = [task?.address, task?.peer]
  // The same peer may be named by its URL once and by its DID the next time.
  const isAmong = (one: string): boolean =>
    names.some((name) => name !== undefined && core.lineage.same(name, one))
  const samePeer = isAmong(address) || (isUrl(address) && isAmong(await peers.didAt(address)))
  if (use.meaning === meaning && samePeer) return use.id
  throw new Refusal(
    'idempotency_conflict',
    'this key was used for a task with another peer, capability, input, files or share',
    {
      hint: 'Use a new key for a new task.',
    },
  )
}
