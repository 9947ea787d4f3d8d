import type { SettingsInput } from '../../config/settings.ts'
import { spaceNamed, stateKey } from '../../node/spaces/space.ts'
import type { SpaceState } from '../../protocol/spaces/state.ts'
import type { Fault, TestNetwork, TestNode, Trip } from '../support/network.ts'
import { befriend, SPACE, wire, write } from './sharing-support.ts'

export const space = SPACE

/** Two saved peers. The source's space has a record with a history, and one without. */
export async function parties(net: TestNetwork, settings?: SettingsInput) {
  const source = await net.join('source', settings)
  const target = await net.join('target', settings)
  await befriend(source, target)
  await write(source, 'memory/gate', 'Deliveries go to gate three')
  await write(source, 'memory/gate', 'Deliveries go to gate four')
  await write(source, 'memory/hours', 'The depot closes at noon')
  return { source, target }
}

export const handOver = (from: TestNode, to: TestNode, wait = '5m') =>
  from.api.state.handoff({ space, peer: to.did, wait })

export const stateOn = ({ disk }: TestNode): SpaceState | undefined =>
  JSON.parse(disk.get(stateKey(spaceNamed(space))) ?? 'null') ?? undefined

export const stepOf = ({ body }: Trip): string | undefined => JSON.parse(body ?? '{}').params?.body?.step

/** Applies a fault to one step of a handoff. The returned function lifts it. */
export function atStep(net: TestNetwork, step: string, fault: Fault): () => void {
  return net.intercept({ method: wire('handoff') }, (pass, trip, clock) =>
    stepOf(trip) === step ? fault(pass, trip, clock) : pass(),
  )
}

/** Whether the node has nothing left to do for any handoff. */
export function isAtRest(node: TestNode): boolean {
  const holds = (prefix: string, pattern: RegExp) =>
    node.keys(prefix).some((key) => pattern.test(node.disk.get(key) as string))
  return (
    node.keys('handoff-target/').length + node.keys('outbox/handoff').length === 0 &&
    !holds('handoff-source/', /"step":"(offered|copying|fenced)"/) &&
    !holds('space-copy/', /"kind":"(incoming|erasing)"/)
  )
}

export const untilRest = (net: TestNetwork, ...nodes: TestNode[]) =>
  net.clock.until(() => nodes.every(isAtRest))
