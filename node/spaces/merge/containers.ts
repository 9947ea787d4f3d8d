// Automerge keeps only one of two lists that are made under the same name, and hides the other's items. So a
// container gets a change of its own, the same to the byte on every device, and two that make it make one.
import { createHash } from 'node:crypto'
import { encodeChange } from '@automerge/automerge'
import { type Backend, type Container, commit, ROOT } from './backend.ts'

interface Span {
  hash: string
  startOp: number
  maxOp: number
}

export class Containers {
  readonly #doc: Backend
  readonly #byActor = new Map<string, Span[]>()
  #heads: string[] = []

  constructor(doc: Backend) {
    this.#doc = doc
  }

  /** Makes an empty member in place of any that is there, and gives its id. */
  make(parent: string, name: string, type: Container): string {
    const doc = this.#doc
    // What a device overwrites may differ from what another does, so that is left to a change of its own.
    if (doc.getWithType(parent, name)) doc.delete(parent, name)
    this.#catchUp()
    const origin = this.#originOf(parent)
    const deps = origin === undefined ? [] : [origin.hash]
    const startOp = (origin?.maxOp ?? 0) + 1
    const actor = this.#unusedActor([deps, parent, name, type])
    const ops = [{ action: type === 'map' ? 'makeMap' : 'makeList', obj: parent, key: name, pred: [] }]
    doc.applyChanges([
      encodeChange({ actor, seq: 1, startOp, time: 0, message: null, deps, ops, author: null }),
    ])
    return `${startOp}@${actor}`
  }

  /**
   * An actor that is taken made a container that has since been removed, so the next in line is used. Every
   * version must derive the same actors and changes, or its devices' edits will clash with another's.
   */
  #unusedActor(content: unknown[]): string {
    for (let generation = 0; ; generation++) {
      const seed = JSON.stringify(['anp-node container', ...content, generation])
      const actor = createHash('sha256').update(seed).digest('hex').slice(0, 32)
      if (!this.#byActor.has(actor)) return actor
    }
  }

  /** The change that made an object, which is all that every device with that object is sure to have. */
  #originOf(id: string): Span | undefined {
    if (id === ROOT) return undefined
    const [counter, actor = ''] = id.split('@')
    const op = Number(counter)
    return this.#byActor.get(actor)?.find(({ startOp, maxOp }) => startOp <= op && op <= maxOp)
  }

  #catchUp(): void {
    commit(this.#doc)
    for (const change of this.#doc.getChangesMeta(this.#heads)) {
      const spans = this.#byActor.get(change.actor) ?? []
      spans.push(change)
      this.#byActor.set(change.actor, spans)
    }
    this.#heads = this.#doc.getHeads()
  }
}
