import { Refusal } from '../../../did/refusal.ts'
import type { Asker } from '../../core/api/operation.ts'
import { Bell } from '../../core/bell.ts'
import type { Ledger } from '../ledger.ts'
import { canDial, collect } from '../papers/carry.ts'
import { type Paper, paperKey, readPaper } from '../papers/paper.ts'
import { streamOf } from '../papers/queue.ts'
import { type PaperView, viewOf } from '../views.ts'

const FIRST_PAUSE_MS = 200
const LONGEST_PAUSE_MS = 5000

/** A statement, payment or waiver. The id of an answer stands for what it answers. */
export async function requirePaper({ core }: Ledger, id: string): Promise<Paper> {
  let paper = await readPaper(core, id)
  if (paper !== undefined && 'about' in paper.head) paper = await readPaper(core, paper.head.about)
  if (paper !== undefined) return paper
  throw new Refusal('not_found', `there is no statement or payment ${id}`, {
    hint: 'See "anp-node ledger list". Of the statements that no payment cites, only the latest are kept (ledger.statements).',
  })
}

/** Only a statement is answered by the peer's node itself. A payment waits for its operator. */
const isAtRest = ({ kind, state, delivered, error }: PaperView): boolean =>
  error !== undefined || (delivered && (kind !== 'statement' || state !== 'pending'))

/** The paper once the nodes have done all that they can, an attempt to send has failed, or the time is up. */
export async function atRest(
  ledger: Ledger,
  id: string,
  waitMs: number | undefined,
  { signal }: Asker,
): Promise<PaperView> {
  const { core } = ledger
  const { clock, outbox, store, jobs } = core
  const { peer } = await requirePaper(ledger, id)
  const stream = streamOf(core, peer)
  const read = async (): Promise<PaperView> => viewOf(ledger, await requirePaper(ledger, id))
  const bell = new Bell(core)
  let hasFailed = false
  const unwatch = store.watch(paperKey(''), bell.ring)
  const unlisten = outbox.onAttempt(stream, (trouble) => {
    hasFailed = trouble !== undefined
    bell.ring()
  })
  try {
    const untilMs = clock.monotonic() + (waitMs ?? 0)
    const isDone = async (): Promise<boolean> => hasFailed || isAtRest(await read())
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      if (await bell.until(isDone, Math.min(pauseMs, untilMs - clock.monotonic()), signal)) break
      if (clock.monotonic() >= untilMs || signal?.aborted || jobs.signal.aborted) break
      if (!(await canDial(ledger, peer).catch(() => false))) break
      // The peer may be unable to dial this node with its verdict.
      if (!outbox.holds(stream)) jobs.run('ledger poll', () => collect(ledger, peer))
    }
  } finally {
    unwatch()
    unlisten()
  }
  const view = await read()
  const trouble = view.delivered ? undefined : outbox.trouble(stream)
  return { ...view, error: view.error ?? (trouble && { code: trouble.code, message: trouble.message }) }
}
