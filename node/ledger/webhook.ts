import { hashText } from '../../did/digest.ts'
import { codeOf, messageOf, Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import type { Core } from '../core/core.ts'
import type { Letter } from '../core/outbox/outbox.ts'
import { readJson, sortable } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import { postWebhook } from '../tasks/index.ts'
import type { Ledger } from './ledger.ts'

export interface Webhook {
  url: string
  secret: string
}

export const WEBHOOK = 'ledger-webhook'
export const NOTICES = 'ledger-notice/'
const KIND = 'ledger.webhook'
const LAST_SEQ = 'ledger-notice-seq'

const noticeKey = ({ order }: Pick<Letter, 'order'>): string => NOTICES + order

/** The notices about one paper keep their order, and one that is refused holds up no other paper's. */
export const noticeStream = (id: string): string => `ledger-notice-${id}`

export interface Notice {
  id: string
  about: string
  body: string
}

/** Tells the audit log, readers of events and the payment system, all in the write that it is about. */
export async function tell<Data extends { id: string; peer: string }>(
  { core }: Ledger,
  work: Work,
  type: string,
  data: Data,
): Promise<void> {
  const { id: about, peer } = data
  work.audit(type, { paper: about, peer })
  work.event(type, { paper: about, peer })
  if ((await work.getText(WEBHOOK)) === undefined) return
  const seq = ((await work.get<number>(LAST_SEQ)) ?? 0) + 1
  const order = sortable(seq)
  // Both sides of an account may post to one payment system, which drops an id that it has seen.
  const id = `msg_${hashText(`${core.self.did} ${type} ${about}`).slice(0, 27)}`
  const body = JSON.stringify({ type, timestamp: timestamp(work.now), data })
  work.put(LAST_SEQ, seq)
  work.put(noticeKey({ order }), { id, about, body } satisfies Notice)
  core.outbox.post(work, { kind: KIND, peer: KIND, stream: noticeStream(about), order })
}

/** The operator chose the URL, so the egress guard has no say. It may hold a secret, so no message names it. */
async function post({ clock, jobs, settings }: Core, webhook: Webhook, { id, body }: Notice): Promise<void> {
  const stopper = new AbortController()
  const stop = (): void => stopper.abort()
  const cancel = clock.after(settings.network.timeout, stop)
  jobs.signal.addEventListener('abort', stop)
  let status: number
  try {
    const response = await postWebhook(webhook, { id, body, nowMs: clock.now() }, stopper.signal)
    status = response.statusCode ?? 0
    response.destroy()
  } catch (error) {
    const why = stopper.signal.aborted ? 'it took too long' : (codeOf(error) ?? messageOf(error))
    throw new Refusal('unreachable', `the webhook cannot be reached: ${why}`)
  } finally {
    cancel()
    jobs.signal.removeEventListener('abort', stop)
  }
  if (status < 200 || status >= 300) throw new Refusal('unavailable', `the webhook answered HTTP ${status}`)
}

export function addWebhookCourier({ core }: Ledger): void {
  const { outbox, store, transact } = core
  outbox.addCourier(KIND, {
    async deliver(letter) {
      const webhook = await readJson<Webhook>(store, WEBHOOK)
      const notice = await readJson<Notice>(store, noticeKey(letter))
      if (webhook !== undefined && notice !== undefined) await post(core, webhook, notice)
      await transact(async (work) => {
        await outbox.settle(work, letter)
        work.delete(noticeKey(letter))
      })
    },
    giveUp: async (work, letter) => work.delete(noticeKey(letter)),
  })
}
