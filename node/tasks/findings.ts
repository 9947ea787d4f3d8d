import { existsSync } from 'node:fs'
import type { Finding } from '../identity/index.ts'
import { findSilentUrl } from './handlers/probe.ts'
import type { Offer } from './offers.ts'
import type { Tasks } from './tasks.ts'

async function faultOf(
  { core, runner }: Tasks,
  { name, handler }: Offer,
): Promise<[message: string, hint: string] | undefined> {
  const url = await findSilentUrl(core, handler)
  if (url !== undefined) {
    return [`nothing answers at ${new URL(url).origin}, so its tasks wait`, 'Start the agent.']
  }
  if (handler.type === 'exec' && handler.cwd !== undefined && !existsSync(handler.cwd)) {
    return [
      `its folder ${handler.cwd} is gone, so its tasks fail`,
      'Add the offer again, with another --cwd.',
    ]
  }
  if (handler.type === 'function' && !runner.functions.has(name)) {
    return [
      'its function has not been given since the start, so its tasks wait',
      'Call node.offer again, or remove the offer.',
    ]
  }
  return undefined
}

/** What the doctor says of the offers whose handlers could not run just now. */
export async function examineOffers(tasks: Tasks): Promise<Finding[]> {
  const findings = tasks.offers.all().map(async (offer): Promise<Finding[]> => {
    const [message, hint] = (await faultOf(tasks, offer)) ?? []
    return message === undefined ? [] : [{ name: `offer ${offer.name}`, status: 'warn', message, hint }]
  })
  return (await Promise.all(findings)).flat()
}
