import type { Refusal } from '../../../did/refusal.ts'
import { Bell } from '../bell.ts'
import type { Core } from '../core.ts'

/**
 * Waits while a stream's letters leave, until `isDone` or the time is up. A failed attempt ends the wait too, and
 * is returned: the outbox goes on trying, but whoever asked should hear of it now.
 */
export async function whileSending(
  core: Core,
  stream: string,
  isDone: () => Promise<boolean> | boolean,
  ms: number,
  signal?: AbortSignal,
): Promise<Refusal | undefined> {
  const bell = new Bell(core)
  let trouble: Refusal | undefined
  let hasEnded = false
  const unlisten = core.outbox.onAttempt(stream, (failure) => {
    trouble = failure
    bell.ring()
  })
  await bell
    .until(async () => (hasEnded = await isDone()) || trouble !== undefined, ms, signal)
    .finally(unlisten)
  return hasEnded ? undefined : (trouble ?? core.outbox.trouble(stream))
}
