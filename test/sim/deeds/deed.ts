import type { SettingsInput } from '../../../config/settings.ts'
import { createTestNetwork, type TestNetwork, type TestNode } from '../../support/network.ts'

/** `set` gives the settings for a deed that needs so much. The deed throws if any of it is refused. */
export type Deed = (
  net: TestNetwork,
  set: (needed: number, unit?: string) => SettingsInput,
) => Promise<unknown>

export function taken<Answer extends Record<string, any>>(answer: Answer): Answer {
  const why =
    answer.error ??
    answer.trouble ??
    answer.waiting ??
    (answer.disposition === 'reject' || answer.disposition === 'defer' ? answer : undefined)
  if (why) throw new Error(why.message)
  return answer
}
export async function times(count: number, act: (at: number) => Promise<Record<string, any>>) {
  for (let at = 0; at < count; at++) taken(await act(at))
}
export const usage = ({ disk }: TestNode, prefix: string) =>
  Math.max(...[...disk].filter(([key]) => key.startsWith(prefix)).map(([, value]) => Number(value)))

/** Measures what cannot be foreseen, on a network of the same seed, which then takes the same course. */
export async function rehearse(net: TestNetwork, measure: (twin: TestNetwork) => Promise<number>) {
  await using twin = createTestNetwork({ seed: net.seed })
  return await measure(twin)
}
