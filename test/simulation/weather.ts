// All that goes wrong. A seed has only some kinds, since one that has them all gets little done.
import type { EgressResponse } from '../../node/core/egress/egress.ts'
import { sleep } from '../../node/core/world.ts'
import {
  answerWith,
  dropRequest,
  type Fault,
  refuseConnection,
  type TestNode,
  type Trip,
} from '../support/network.ts'
import type { Story, World } from './world.ts'

const JUMPS_MS = [0, 0, 2000, -2000, 45_000, -45_000, 240_000, -240_000, 900_000, -900_000]

const isResult = ({ body }: EgressResponse) =>
  /^\{"jsonrpc":"2.0","id":"[^"]*","result":/.test(Buffer.from(body).toString())
const isSigned = ({ body }: Trip) => body?.includes('"origin_proof"') === true

export class Weather {
  readonly moves: (() => unknown)[]
  readonly #world: World
  readonly #stories: Story[]
  readonly #onTheWay: Fault[]
  readonly #rarity: number
  readonly #cuts = new Set<string>()
  readonly #downUntil = new Map<TestNode, number>()
  #isCalm = false

  constructor(world: World, stories: Story[]) {
    this.#world = world
    this.#stories = stories
    const some = <T>(all: T[]) => all.filter(() => !world.oneIn(3))
    this.#rarity = world.pick(4, 10, 40)
    this.#onTheWay = some([
      this.#lose,
      this.#loseAnswer,
      this.#duplicate,
      this.#reorder,
      this.#alter,
      this.#dieOnAnswering,
    ])
    this.moves = some([this.#partition, this.#crash, this.#crashAfterWrite, this.#failWrites, this.#jump])
    world.net.intercept({}, this.#carry)
  }

  /** Starts the nodes whose time has come. */
  async revive() {
    const world = this.#world
    for (const node of world.nodes) {
      if (node.process !== undefined) continue
      if (!this.#isCalm && world.nowMs < (this.#downUntil.get(node) ?? 0)) continue
      for (const story of this.#stories) await story.prepare?.(node)
      world.note('start', node.name)
      await node.start()
    }
  }

  async calm() {
    this.#isCalm = true
    this.#cuts.clear()
    for (const story of this.#stories) story.calm?.()
    for (const node of this.#world.nodes) {
      node.skewMs = 0
      node.store.recover()
    }
    await this.revive()
  }

  #carry: Fault = (deliver, trip, clock) => {
    const world = this.#world
    // A process that has died sends no answer.
    const pass = async () => {
      const process = trip.to?.process
      const answer = await deliver()
      if (trip.body)
        world.note(
          'trip',
          `${trip.from.name} ${trip.to?.name} ${trip.method} ${isResult(answer) || Buffer.from(answer.body).toString().slice(0, 300)}`,
        )
      for (const [truth, lie] of trip.body ? world.lies : [])
        answer.body = Buffer.from(Buffer.from(answer.body).toString().replace(truth, lie))
      return trip.to?.process === process ? answer : dropRequest(deliver, trip, clock)
    }
    if (this.#cuts.has(`${trip.from.name} ${trip.to?.name}`))
      return world.pick(dropRequest, refuseConnection)(pass, trip, clock)
    const isSpared = this.#isCalm || this.#onTheWay.length === 0 || !world.oneIn(this.#rarity)
    return isSpared ? pass() : world.pick(...this.#onTheWay)(pass, trip, clock)
  }

  #lose: Fault = (pass, trip, clock) => {
    this.#world.note('loss', trip.method)
    return this.#world.pick(dropRequest, refuseConnection, answerWith(503))(pass, trip, clock)
  }

  #loseAnswer: Fault = async (pass, trip, clock) => {
    await pass()
    this.#world.note('loss', `the answer to ${trip.method}`)
    return dropRequest(pass, trip, clock)
  }

  /** The longest outlasts its sender's patience, and arrives after its own retry. */
  #reorder: Fault = async (pass, trip, clock) => {
    this.#world.note('reordering', trip.method)
    await sleep(clock, this.#world.pick(5, 50, 900, 12_000))
    return pass()
  }

  #duplicate: Fault = (pass, trip, clock) => {
    const world = this.#world
    // No bytes leave on a connection that is refused.
    const isUp = trip.to?.process !== undefined
    const first = pass()
    if (!isSigned(trip) || !isUp) return first
    world.note('duplicate', trip.method)
    Promise.all([first, sleep(clock, world.pick(0, 1, 20, 3000, 20_000)).then(() => pass())]).then(
      (answers) => world.require('once', !answers.every(isResult), `${trip.method} was served twice`),
      () => {},
    )
    return first
  }

  /** An altered copy goes ahead of the request. */
  #alter: Fault = (pass, trip) => {
    const world = this.#world
    const body = trip.body?.replace('"meta":{', '"meta":{"x_altered":1,')
    if (isSigned(trip))
      void trip.to?.process?.fetch(new Request(trip.url, { method: 'POST', body })).then(async (answer) => {
        world.note('alteration', trip.method)
        world.require(
          'closed',
          'error' in ((await answer.json()) as object),
          `an altered ${trip.method} was served`,
        )
      })
    return pass()
  }

  /** Whatever it has not stored by the time that it answers is lost. */
  #dieOnAnswering: Fault = async (pass, { to }) => {
    const answer = await pass()
    if (to !== undefined && isResult(answer)) this.#crash(to)
    return answer
  }

  #partition = () => {
    const world = this.#world
    const [one, other] = [world.pick(...world.nodes).name, world.pick(...world.nodes).name]
    const cuts = world.oneIn(3) ? [`${one} ${other}`] : [`${one} ${other}`, `${other} ${one}`]
    world.note('partition', cuts.join())
    for (const cut of cuts) this.#cuts.add(cut)
    world.net.clock.after(world.pick(100, 2000, 8000), () => cuts.forEach((cut) => this.#cuts.delete(cut)))
  }

  #crash = (node = this.#world.pick(...this.#world.nodes)) => {
    if (node.process === undefined || this.#isCalm) return
    this.#world.note('crash', node.name)
    this.#downUntil.set(node, this.#world.nowMs + this.#world.pick(0, 0, 500, 4000))
    node.crash()
  }

  /** Just as one of its next writes has reached the disk, and before anything has heard of that. */
  #crashAfterWrite = () => {
    const node = this.#world.pick(...this.#world.nodes)
    let left = 1 + this.#world.draw(6)
    node.store.onWrite = () => --left === 0 && this.#crash(node)
  }

  #failWrites = () => {
    const world = this.#world
    const { store, name } = world.pick(...world.nodes)
    world.note('failing disk', name)
    store.failWrites({ lands: world.oneIn(2) })
    world.net.clock.after(world.pick(20, 600, 3000), () => store.recover())
  }

  #jump = () => {
    const node = this.#world.pick(...this.#world.nodes)
    node.skewMs = this.#world.pick(...JUMPS_MS)
    this.#world.note('clock jump', `${node.name} ${node.skewMs}`)
  }
}
