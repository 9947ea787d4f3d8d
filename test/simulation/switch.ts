import type { AnpNode } from '../../node/create-node.ts'
import type { TestNode } from '../support/network.ts'
import type { World } from './world.ts'

/** Something that an operator turns on and off, one call at a time. */
export class Switch {
  /** Unknown while a call is under way, and after one that got no answer. */
  isOn: boolean | undefined = false
  readonly #world: World
  readonly #node: TestNode
  #busy: AnpNode | undefined

  constructor(world: World, node: TestNode) {
    this.#world = world
    this.#node = node
  }

  turn(to: boolean, what: string, call: (process: AnpNode) => Promise<unknown>) {
    const { process } = this.#node
    if (process === undefined || process === this.#busy) return
    this.#busy = process
    this.isOn = undefined
    const alone = () => call(process).finally(() => this.#busy === process && (this.#busy = undefined))
    this.#world.act(this.#node, what, alone, () => (this.isOn = to))
  }
}
