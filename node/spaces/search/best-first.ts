/** The slots that score above zero, best first. It is a heap, since a search takes few of very many. */
export function* bestFirst(
  scores: Float32Array,
  breakTie: (a: number, b: number) => number,
): Generator<number> {
  const heap: number[] = []
  for (let slot = 0; slot < scores.length; slot++) if ((scores[slot] as number) > 0) heap.push(slot)
  const isAhead = (a: number, b: number): boolean =>
    ((scores[b] as number) - (scores[a] as number) || breakTie(a, b)) < 0
  const sink = (slot: number, from: number): void => {
    let at = from
    for (let child = 2 * at + 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && isAhead(heap[child + 1] as number, heap[child] as number)) child++
      if (!isAhead(heap[child] as number, slot)) break
      heap[at] = heap[child] as number
      at = child
    }
    heap[at] = slot
  }
  for (let at = (heap.length >> 1) - 1; at >= 0; at--) sink(heap[at] as number, at)
  while (heap.length > 0) {
    yield heap[0] as number
    const last = heap.pop() as number
    if (heap.length > 0) sink(last, 0)
  }
}
