import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { Ack, type CollectBody, idOf, MAX_PAGES, Part, pageCountOf } from '../../../protocol/ledger.ts'
import { readShape } from '../../../protocol/shape.ts'
import { call } from '../call.ts'
import type { Ledger } from '../ledger.ts'
import type { Paper } from './paper.ts'
import { acknowledge, firstQueued, hold, PAPERS, partOf } from './queue.ts'
import { receive } from './receive.ts'

const Collected = z.object({ part: Part.optional() })

export async function canDial({ core }: Ledger, peer: string): Promise<boolean> {
  return core.wire.reaches(await core.documents.follow(peer))
}

async function push(ledger: Ledger, paper: Paper): Promise<void> {
  const { core } = ledger
  let page: number | undefined = 0
  for (let left = 2 * pageCountOf(paper.head); page !== undefined; left--) {
    if (left === 0) throw new Refusal('unavailable', `${paper.peer} keeps asking for pages that it was sent`)
    const result = await call(ledger, paper.peer, 'deliver', await partOf(core, paper, page))
    page = await acknowledge(core, paper, readShape(Ack, result, "the peer's answer", 'internal'))
  }
}

export function addCourier(ledger: Ledger): void {
  const { core } = ledger
  core.outbox.addCourier(PAPERS, {
    async deliver(letter) {
      const { peer } = letter
      for (let paper = await firstQueued(core, peer); paper; paper = await firstQueued(core, peer)) {
        try {
          if (!(await canDial(ledger, peer))) break
          await push(ledger, paper)
        } catch (error) {
          if (!(error instanceof Refusal) || error.retryable) throw error
          await hold(core, paper, error)
        }
      }
      await core.transact((work) => core.outbox.settle(work, letter))
    },
  })
}

/** Fetches what the peer could not deliver. A peer that never runs dry is left until the next time. */
export async function collect(ledger: Ledger, peer: string): Promise<void> {
  const { transact, lineage, jobs } = ledger.core
  let body: CollectBody = {}
  for (let left = MAX_PAGES; left > 0 && !jobs.signal.aborted; left--) {
    const result = await call(ledger, peer, 'collect', body as JsonObject)
    const { part } = readShape(Collected, result, "the peer's answer", 'invalid_output')
    if (part === undefined) return
    const before = JSON.stringify(body)
    try {
      body = { ack: await transact((work) => receive(ledger, work, lineage.latest(peer), part)) }
    } catch (error) {
      if (!(error instanceof Refusal) || error.retryable) throw error
      body = {
        refusal: {
          id: idOf(part.head),
          code: error.code,
          message: error.message.slice(0, 1000).toWellFormed(),
        },
      }
    }
    if (JSON.stringify(body) === before) return
  }
}
