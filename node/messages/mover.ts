import { Refusal } from '../../did/refusal.ts'
import type { OnSettled } from '../attachments/index.ts'
import { pages, readJson } from '../core/store/store.ts'
import type { Messages } from './messages.ts'
import { advance, finish, type MessageRecord, MOVING_PREFIX, messageKey } from './record.ts'

/** Pushes and fetches the files of messages. It follows the store, so a restart is no special case. */
export class Mover {
  readonly #messages: Messages
  readonly #running = new Map<string, AbortController>()

  constructor(messages: Messages) {
    this.#messages = messages
    messages.attachments.onSettled.push(this.#settle)
  }

  start(): void {
    const { store, jobs } = this.#messages.core
    store.watch(MOVING_PREFIX, (key, value) => this.#take(key, value !== undefined))
    jobs.run('message files', async () => {
      for await (const page of pages(store, { prefix: MOVING_PREFIX }))
        for (const [key] of page) this.#take(key, true)
    })
  }

  #take(key: string, isMoving: boolean): void {
    const id = key.slice(MOVING_PREFIX.length)
    if (!isMoving) return this.#running.get(id)?.abort()
    if (this.#running.has(id)) return
    const stopper = new AbortController()
    this.#running.set(id, stopper)
    this.#messages.core.jobs.run('message files', () =>
      this.#move(id, stopper.signal).finally(() => this.#running.delete(id)),
    )
  }

  async #move(id: string, signal: AbortSignal): Promise<void> {
    const { core, attachments } = this.#messages
    // The store is still telling its watchers of this commit.
    await Promise.resolve()
    const { state, files = [], peer = '' } = (await readJson<MessageRecord>(core.store, messageKey(id))) ?? {}
    if (state === 'receiving') return attachments.fetch(files, signal)
    if (state !== 'sending') return
    let failure: MessageRecord['error']
    try {
      await attachments.push(files, { peer, messageId: id }, signal)
    } catch (error) {
      if (!(error instanceof Refusal) || signal.aborted || core.jobs.signal.aborted) throw error
      failure = { code: error.code, message: `the message arrived, but its files did not: ${error.message}` }
    }
    await core.jobs.persist(() =>
      core.transact(async (work) => {
        const message = await work.get<MessageRecord>(messageKey(id))
        if (message?.state === 'sending') await finish(this.#messages, work, message, failure)
      }),
    )
  }

  readonly #settle: OnSettled = async (work, holder, error) => {
    if (!holder.startsWith(messageKey(''))) return
    const message = await work.get<MessageRecord>(holder)
    if (message?.state !== 'receiving') return
    if (error !== undefined) {
      work.audit('message.failed', { message: message.id, peer: message.peer, code: error.code })
      advance(work, message, { state: 'failed', error })
    } else if (await this.#messages.attachments.areHere(message.files, work)) {
      advance(work, message, { state: 'received' })
    }
  }
}
