/**
 * A map for what each task puts in and soon takes out. V8 replaces such a map's table again and again, and until the
 * next full collection the dead tables keep all that they held. Here they hold only boxes, which are emptied.
 */
export class BusyMap<Value> {
  readonly #boxes = new Map<string, { value: Value | undefined }>()

  get size(): number {
    return this.#boxes.size
  }

  has(key: string): boolean {
    return this.#boxes.has(key)
  }

  get(key: string): Value | undefined {
    return this.#boxes.get(key)?.value
  }

  set(key: string, value: Value): void {
    const box = this.#boxes.get(key)
    if (box === undefined) this.#boxes.set(key, { value })
    else box.value = value
  }

  delete(key: string): boolean {
    const box = this.#boxes.get(key)
    if (box !== undefined) box.value = undefined
    return this.#boxes.delete(key)
  }

  clear(): void {
    for (const box of this.#boxes.values()) box.value = undefined
    this.#boxes.clear()
  }

  *values(): Generator<Value> {
    for (const { value } of this.#boxes.values()) yield value as Value
  }
}
