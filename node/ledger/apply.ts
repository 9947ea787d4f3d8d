import { Refusal } from '../../did/refusal.ts'
import { pageCountOf } from '../../protocol/ledger.ts'
import { pages } from '../core/store/store.ts'
import { sleep } from '../core/world.ts'
import { effectOf, type Progress } from './effects.ts'
import { type Ledger, rowsOf } from './ledger.ts'
import { linesOn, type Paper, placeIn, readPaper, TODO } from './papers/paper.ts'
import { dropOldStatements, reconcile, type Statement } from './statements.ts'

const RETRY_PAUSE_MS = 5000

/** Each page's changes commit with the note of how far it has got, so after a crash it goes on from there. */
async function apply(ledger: Ledger, paper: Paper): Promise<void> {
  const { core } = ledger
  if (paper.head.type === 'LedgerStatement' && !paper.isOwn) return reconcile(ledger, paper as Statement)
  const key = placeIn(TODO, paper)
  const { over, onLine, onEnd } = await effectOf(ledger, paper)
  for (let isDone = false; !isDone; ) {
    if (core.jobs.signal.aborted) throw new Refusal('unavailable', 'the node is stopping')
    isDone = await core.transact(async (work) => {
      const stored = await work.get<Partial<Progress>>(key)
      if (stored === undefined) return true
      const progress: Progress = { page: 0, unmatched: 0, due: {}, ...stored }
      if (over !== undefined)
        for (const line of await linesOn(core, over, progress.page)) await onLine?.(work, line, progress)
      if (over !== undefined && ++progress.page < pageCountOf(over.head)) {
        work.put(key, progress)
        return false
      }
      await onEnd?.(work, progress)
      work.delete(key)
      return true
    })
  }
}

/** Applies the account's papers in the order in which they were stored. Call it in the account's turn. */
async function catchUp(ledger: Ledger, peer: string): Promise<void> {
  const { core } = ledger
  const statements = new Map<boolean, Paper>()
  for (let isIdle = false; !isIdle; ) {
    isIdle = true
    for await (const [, text] of rowsOf(core, TODO, peer)) {
      const paper = await readPaper(core, (JSON.parse(text) as { id: string }).id)
      if (paper === undefined) continue
      isIdle = false
      await apply(ledger, paper)
      if (paper.head.type === 'LedgerStatement') statements.set(paper.isOwn, paper)
    }
  }
  for (const latest of statements.values()) await dropOldStatements(core, latest)
}

/**
 * Runs `act` alone on an account, once every stored paper has been applied, and then applies what it issued. So what
 * it reads of the entries is not half of another paper's effect, and two payments cannot choose the same task.
 */
function inTurn<Result>(ledger: Ledger, peer: string, act: () => Promise<Result>): Promise<Result> {
  const { turns, core } = ledger
  const names = core.lineage.namesOf(peer)
  const done = Promise.all(names.map(async (name) => turns.get(name))).then(async () => {
    await catchUp(ledger, peer)
    const result = await act()
    await catchUp(ledger, peer)
    return result
  })
  const leave = (): void => {
    if (turns.get(peer) === turn) turns.delete(peer)
  }
  const turn = done.then(leave, leave)
  turns.set(peer, turn)
  return done
}

/** Applies what is stored in the background, for as long as the store or the signer needs. */
export function applySoon(ledger: Ledger, peer: string): void {
  const { waiting, core } = ledger
  const { jobs, clock } = core
  if (waiting.has(peer) || !core.replicas.isKeeper) return
  jobs.run('ledger', async () => {
    try {
      await inTurn(ledger, peer, async () => {})
    } catch (error) {
      if (!(error instanceof Refusal && error.retryable)) throw error
      if (waiting.has(peer)) return
      waiting.add(peer)
      await sleep(clock, RETRY_PAUSE_MS, jobs.signal)
      waiting.delete(peer)
      applySoon(ledger, peer)
    }
  })
}

/** For the operator's acts. One that fails may have stored its paper, which must not wait for the next. */
export async function actOn<Result>(
  ledger: Ledger,
  peer: string,
  act: () => Promise<Result>,
): Promise<Result> {
  try {
    return await inTurn(ledger, peer, act)
  } catch (error) {
    applySoon(ledger, peer)
    throw error
  }
}

export async function applyAll(ledger: Ledger): Promise<void> {
  const peers = new Set<string>()
  for await (const page of pages(ledger.core.store, { prefix: TODO }))
    for (const [, text] of page) peers.add((JSON.parse(text) as { peer: string }).peer)
  for (const peer of peers) applySoon(ledger, peer)
}
