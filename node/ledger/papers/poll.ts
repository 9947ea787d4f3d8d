import { Coalescer } from '../../core/coalesce.ts'
import { pages } from '../../core/store/store.ts'
import { hasOpenEntries } from '../accounts.ts'
import { HIRED } from '../entries.ts'
import type { Ledger } from '../ledger.ts'
import { collect } from './carry.ts'
import { resend } from './queue.ts'

// A node with a URL is sent its papers, unless something between bars the way.
const ROUNDS_APART_WITH_URL = 60

async function visit(ledger: Ledger, peer: string): Promise<void> {
  await collect(ledger, peer)
  // It answered, so if it had no ledger before, it has been upgraded.
  await resend(ledger.core, peer, 'unsupported')
}

/** Asks the workers that this node has hired for their papers. It could dial them, and they may not be able to dial it. */
export function startPolling(ledger: Ledger): void {
  const { core } = ledger
  const { jobs, store, settings, self, clock, lineage } = core
  const visits = new Coalescer<void>()
  let round = 0
  jobs.every('ledger poll', settings.ledger.poll, async () => {
    if (++round % ROUNDS_APART_WITH_URL !== 0 && self.url !== undefined) return
    for await (const page of pages(store, { prefix: HIRED })) {
      for (const [, text] of page) {
        const { peer, at } = JSON.parse(text) as { peer: string; at: number }
        if (clock.now() - at > settings.limits.retention && !(await hasOpenEntries(core, peer))) continue
        jobs.run('ledger poll', () => visits.run(lineage.latest(peer), () => visit(ledger, peer)))
      }
    }
  })
}
