import { Refusal } from '../../../did/refusal.ts'
import { CHANGES, ChangesRequest, DIRECTORY_PROFILE } from '../../../protocol/listing.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Serial } from '../../core/serial.ts'
import type { Directory } from '../directory.ts'

const MAX_WAIT_MS = 30_000
const MAX_PAGE_BYTES = 512 * 1024
// Strangers share the gate's places with those who search and register, and must leave them most.
const MAX_STRANGERS_WAITING = 128
const MAX_STRANGERS = 192

export interface Counter {
  directory: Directory
  strangers: { open: number; turns: Serial }
}

export const changes = defineMethod({
  name: CHANGES,
  profile: DIRECTORY_PROFILE,
  input: ChangesRequest,
  changesState: false,
  async handle({ caller, input }, _work, { directory }: Counter) {
    await directory.access.checkReader(caller.did, input.credentials)
    return null
  },
  async answer({ known, input }, _stored, { directory: { feed, core }, strangers }) {
    const given = Number(input.after ?? 0)
    // A cursor past the end is from before the store was put back from a copy.
    const after = input.feed === feed.id && given <= feed.head ? given : 0
    const read = (): Promise<string> => {
      if (core.jobs.signal.aborted) throw new Refusal('unavailable', 'the directory is stopping')
      return feed.page(after, Math.min(Number(input.max_bytes ?? MAX_PAGE_BYTES), MAX_PAGE_BYTES))
    }
    const wait = (): Promise<void> => feed.untilPast(after, Math.min(Number(input.wait_ms ?? 0), MAX_WAIT_MS))
    if (known) return wait().then(read)
    if (strangers.open >= MAX_STRANGERS)
      throw new Refusal('rate_limited', 'too many are following this directory at once', {
        retryAfterMs: 5000,
      })
    try {
      if (strangers.open++ < MAX_STRANGERS_WAITING) await wait()
      return await strangers.turns.run(read)
    } finally {
      strangers.open--
    }
  },
})
