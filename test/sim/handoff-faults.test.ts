// A handoff under each single fault, while both nodes keep trying to commit.
import { describe, expect, test } from 'vitest'
import type { Change } from '../../node/core/store/store.ts'
import {
  createTestNetwork,
  dropAnswer,
  dropRequest,
  type Fault,
  type TestNetwork,
  type TestNode,
} from '../support/network.ts'
import { isAtRest, parties, space, stateOn } from './handoff-support.ts'

type Ending = 'done' | 'declined'
type Side = 'source' | 'target'
const SIDES: Side[] = ['source', 'target']
const OUTAGE_MS = 3000

/** What the probes write is no step of the handoff, though copying it is. */
function isStep({ put = [], append = [] }: Change): boolean {
  const text = JSON.stringify([...put, ...append])
  return text.includes('space-copy/') || !/memory\/probe|proposal\.decided/.test(text)
}

class Trial {
  readonly writes = { source: 0, target: 0 }
  readonly #net: TestNetwork
  readonly #nodes: Record<Side, TestNode>
  readonly #ending: Ending
  readonly #id: string | undefined
  readonly #acknowledged: { key: string; seq: number; head: string }[] = []
  #probes = 0
  #mostWriters = 0
  #isOver = false
  /** The node that is to crash, and after which of its writes. */
  crash: [Side, number] | undefined

  constructor(net: TestNetwork, nodes: Record<Side, TestNode>, ending: Ending) {
    this.#net = net
    this.#nodes = nodes
    this.#ending = ending
    this.#id = stateOn(nodes.source)?.id
    for (const side of SIDES) this.#watch(side)
  }

  probe(): void {
    const nodes = Object.values(this.#nodes)
    const writers = nodes.filter((node) => stateOn(node)?.writer === node.did)
    this.#mostWriters = Math.max(this.#mostWriters, writers.length)
    // Where nothing of the space is, a write would begin another of that name.
    for (const node of nodes.filter((one) => stateOn(one) !== undefined)) {
      const key = `memory/probe-${this.#probes++}`
      node.process?.api.state.put({ space, key, body: key }).then(
        ({ disposition, seq = 0, head = '', receipt }) => {
          if (disposition === 'commit' && receipt?.space === this.#id)
            this.#acknowledged.push({ key, seq, head })
        },
        () => {},
      )
    }
  }

  async run(): Promise<void> {
    const { clock } = this.#net
    const { source, target } = this.#nodes
    source.process?.api.state.handoff({ space, peer: target.did }).catch(() => {})
    const isDown = () => SIDES.find((side) => this.#nodes[side].process === undefined)
    const isOver = () => source.keys('handoff-source/').length > 0 && isAtRest(source) && isAtRest(target)
    for (;;) {
      await clock.until(() => isDown() !== undefined || this.#isDeclineDue() || isOver())
      const side = isDown()
      if (side !== undefined) {
        await clock.advance(OUTAGE_MS)
        await this.#nodes[side].start()
        this.#watch(side)
        this.probe()
      } else if (this.#isDeclineDue()) {
        const asked = target.process?.api.state.cancelHandoff({ space })
        asked?.catch(() => {})
        await clock.until(() => isDown() !== undefined || !this.#isDeclineDue())
      } else break
    }
    this.#isOver = true
    // Long enough for a late request to arrive.
    await clock.advance(OUTAGE_MS)
  }

  /** After the fence, where giving the space back takes a commit. */
  #isDeclineDue(): boolean {
    const { source, target } = this.#nodes
    const row = target.disk.get(target.keys('handoff-target/')[0] ?? '') ?? 'isDeclined'
    return this.#ending === 'declined' && stateOn(source)?.writer === null && !row.includes('isDeclined')
  }

  async check(): Promise<void> {
    const { source, target } = this.#nodes
    const [writer, other] = this.#ending === 'done' ? [target, source] : [source, target]
    expect(this.#mostWriters).toBe(1)
    expect((await source.api.spaces.show({ space })).handoff?.state).toBe(this.#ending)
    const last = { space, key: 'memory/last', body: 'at last' }
    expect((await writer.api.state.put(last)).disposition).toBe('commit')
    if (other === source) expect((await other.api.state.put(last)).code).toBe('fenced')
    else expect(stateOn(other)?.id).not.toBe(this.#id)

    const { items } = await writer.api.state.log({ space, limit: 1000 })
    const heads = new Map(items.map(({ seq, head }) => [seq, head]))
    const { items: records } = await writer.api.memory.list({ space, limit: 1000 })
    const kept = ({ key, seq, head }: { key: string; seq: number; head: string }) =>
      heads.get(seq) === head && records.some((record) => record.key === key)
    expect(this.#acknowledged.length).toBeGreaterThan(0)
    expect(this.#acknowledged.filter((one) => !kept(one))).toEqual([])
    expect(await writer.api.state.verify({ space })).toMatchObject({ valid: true, erased: 0 })
  }

  #watch(side: Side): void {
    const node = this.#nodes[side]
    const commit = node.store.commit.bind(node.store)
    node.store.commit = async (given) => {
      const change = { ...given, put: [...(given.put ?? [])], append: [...(given.append ?? [])] }
      const isMade = await commit(change)
      if (!isMade || this.#isOver || !isStep(change)) return isMade
      const isFatal = ++this.writes[side] === this.crash?.[1] && side === this.crash[0]
      if (isFatal) node.crash()
      this.probe()
      return isFatal ? new Promise(() => {}) : isMade
    }
  }
}

type Nodes = Record<Side, TestNode>

/** Returns how many writes and requests the handoff took. */
async function attempt(ending: Ending, spoil: (trial: Trial, net: TestNetwork, nodes: Nodes) => void) {
  await using net = createTestNetwork({ seed: 5 })
  const nodes = await parties(net)
  const before = net.trips().length
  const trial = new Trial(net, nodes, ending)
  spoil(trial, net, nodes)
  await trial.run()
  const counts = { ...trial.writes, requests: net.trips().length - before }
  await trial.check()
  return counts
}

/** What happens to one request. `cut` parts the nodes for a while. */
const FAULTS: Record<string, (cut: () => void, net: TestNetwork) => Fault> = {
  'a lost request': () => dropRequest,
  'a lost answer': () => dropAnswer,
  'a partition before it': (cut) => (pass, trip, clock) => (cut(), dropRequest(pass, trip, clock)),
  'a partition before its answer': (cut) => (pass, trip, clock) => (cut(), dropAnswer(pass, trip, clock)),
  'a request that arrives after its retry': (_cut, net) => (pass, trip, clock) => {
    net.clock.after(OUTAGE_MS, () => void pass())
    return dropRequest(pass, trip, clock)
  },
}

describe.each<Ending>(['done', 'declined'])('a handoff that ends as %s never has two writers', (ending) => {
  test.each(SIDES)('with a crash of the %s after each of its writes', async (side) => {
    let point = 1
    for (; ; point++) {
      const counts = await attempt(ending, (trial) => (trial.crash = [side, point])).catch((cause) => {
        throw new Error(`after write ${point}: ${cause}`, { cause })
      })
      if (counts[side] < point) break
    }
    expect(point).toBeGreaterThan(5)
  })

  // A partition begins with a lost request or answer, so those alone are tried for one ending.
  const faults = Object.entries(FAULTS).filter(([name]) => ending === 'done' || !name.includes('lost'))
  test.each(faults)('with, at each message, %s', async (_name, make) => {
    let point = 1
    for (; ; point++) {
      const { requests } = await attempt(ending, (trial, net) => {
        let [count, cutUntilMs] = [0, 0]
        const fault = make(() => (cutUntilMs = net.clock.monotonic() + 10 * OUTAGE_MS), net)
        net.intercept({}, (pass, trip, clock) => {
          if (++count === point) return fault(pass, trip, clock)
          if (clock.monotonic() >= cutUntilMs) return pass()
          trial.probe()
          return dropRequest(pass, trip, clock)
        })
      }).catch((cause) => {
        throw new Error(`at message ${point}: ${cause}`, { cause })
      })
      if (requests < point) break
    }
    expect(point).toBeGreaterThan(5)
  })
})
