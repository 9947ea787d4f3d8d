// What a task asks of its worker, held against an agent that can prove nothing but its address.
import { formatSize } from '../../../config/units.ts'
import { digestOf } from '../../../did/digest.ts'
import { isObject, type Json, type JsonObject } from '../../../did/json.ts'
import { codeOf, Refusal } from '../../../did/refusal.ts'
import { ANYONE, coversPlace } from '../../../protocol/rules.ts'
import { within } from '../../core/world.ts'
import { outOfReach } from '../../identity/index.ts'
import { checkSchema, needsNode, sizeOf, type Wish } from '../../tasks/index.ts'
import type { Bridges } from '../bridges.ts'
import { PREFLIGHT_MS } from './describer.ts'
import { offerIn, type Remote, type RemoteOffer } from './remote.ts'

function covers(rule: string, url: string): boolean {
  const { host, pathname } = new URL(url)
  return rule === ANYONE || coversPlace(rule, host, pathname.split('/').slice(1))
}

/** `url` is the description's, or one that it gives, of which only the host says whose it is. */
export function checkPlace(
  { tasks }: Bridges,
  wish: Pick<Wish, 'address' | 'reach' | 'require'>,
  url = wish.address,
): void {
  const { address, reach, require = [] } = wish
  const holds = (rule: string): boolean => covers(url === address ? rule : rule.replace(/\/.*/, ''), url)
  if (tasks.peers.isBlockedPlace(url)) {
    throw new Refusal('forbidden', `${new URL(url).host} is on this node's block list`, {
      hint: '"anp-node peer list --blocked" shows the rule, which "anp-node peer unblock RULE" lifts.',
    })
  }
  if (reach?.some((rule) => rule === address || holds(rule)) === false) throw outOfReach(url)
  for (const rule of require) {
    if (rule !== ANYONE && !rule.startsWith('domain:')) throw needsNode(address, `it cannot prove ${rule}`)
    if (holds(rule)) continue
    throw new Refusal('forbidden', `the agent is at ${url}, and the task requires ${rule}`, {
      hint: 'Nothing of the input was sent. Check the peer, or --require.',
    })
  }
}

/** A method's named parameters. One that has a single parameter may be given just its value. */
export function paramsFor({ id, params = [], inputSchema }: RemoteOffer, input: Json): JsonObject {
  const [only] = params
  if (only !== undefined && params.length === 1) {
    const { type = 'object' } =
      ((inputSchema as JsonObject).properties as Record<string, JsonObject>)[only] ?? {}
    const isValue =
      !isObject(input) || (type === 'object' && Object.keys(input).some((name) => name !== only))
    if (isValue || (only === 'input' && !Object.hasOwn(input, only))) return { [only]: input }
  }
  if (isObject(input)) return input
  if (params.length === 0 && (input === null || input === '')) return {}
  throw new Refusal(
    'invalid_input',
    `${id} takes an object of named parameters: ${params.join(', ') || 'none'}`,
    {
      hint: 'Give them with --input. "anp-node peer show PEER" gives their schemas.',
    },
  )
}

function checkInput(remote: Remote, offer: RemoteOffer, { address, inputs }: Wish, input: Json): void {
  if (remote.protocol === 'a2a') return
  if (inputs?.files.length) throw needsNode(address, 'by plain ANP it takes no files')
  const params = paramsFor(offer, input)
  try {
    if (offer.isExact) checkSchema('input', params, offer.inputSchema, digestOf(offer.inputSchema))
  } catch (error) {
    // The agent is the judge of a schema that this node cannot enforce.
    if (codeOf(error) !== 'invalid_schema') throw error
  }
}

/** Where the task may go, by a description that is at most a minute old. A refusal rests on a fresh one. */
export async function aim(
  bridges: Bridges,
  wish: Wish,
  input: Json,
  isFresh = false,
): Promise<{ remote: Remote; offer: RemoteOffer }> {
  const { describer, tasks } = bridges
  checkPlace(bridges, wish)
  const remote = await describer.describe(wish.address)
  try {
    const offer = offerIn(remote, wish.capability)
    if (remote.did !== undefined) tasks.peers.checkUnblocked(remote.did)
    checkPlace(bridges, wish, offer.url)
    checkInput(remote, offer, wish, input)
    return { remote, offer }
  } catch (error) {
    if (isFresh) throw error
    describer.forget(wish.address)
    return aim(bridges, wish, input, true)
  }
}

/** See `Bridging`. */
export async function checkWish(bridges: Bridges, wish: Wish, input: Json): Promise<void> {
  const { clock, settings } = bridges.core
  if (wish.maxPrice !== undefined) throw needsNode(wish.address, 'no price can be agreed with it')
  if (sizeOf(wish.inputs?.files ?? []) > settings.limits.value) {
    const most = `${formatSize(settings.limits.value)} (limits.value)`
    throw new Refusal(
      'too_large',
      `by a bridge, files travel inside the request, and may take ${most} in all`,
    )
  }
  try {
    await within(clock, PREFLIGHT_MS, aim(bridges, wish, input))
  } catch (error) {
    if (!(error instanceof Refusal && error.retryable)) throw error
  }
}
