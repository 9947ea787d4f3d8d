import { isFinal } from '../../protocol/task.ts'
import { BusyMap } from '../core/busy-map.ts'
import type { Core } from '../core/core.ts'
import { pages, readJson } from '../core/store/store.ts'
import { OPEN_PREFIX, TASK_PREFIX, type TaskRecord, taskKey } from './record.ts'

type Listener = (task: TaskRecord, previous: TaskRecord | undefined) => void

/** The unfinished tasks, mirrored from the store's change notices. Its records are for reading only. */
export class OpenTasks {
  readonly #core: Core
  readonly #tasks = new BusyMap<TaskRecord>()
  readonly #counts = new Map<string, number>()
  readonly #listeners: Listener[] = []
  readonly #waiters = new Map<string, Set<(task?: TaskRecord) => void>>()

  constructor(core: Core) {
    this.#core = core
  }

  async load(): Promise<void> {
    const { store, decoder } = this.#core
    store.watch(
      TASK_PREFIX,
      (key, text) => text !== undefined && this.#take(decoder.decode<TaskRecord>(key, text)),
    )
    for await (const page of pages(store, { prefix: OPEN_PREFIX })) {
      for (const [key] of page) {
        const task = await readJson<TaskRecord>(store, taskKey(key.slice(OPEN_PREFIX.length)))
        if (task !== undefined) this.#take(task)
      }
    }
  }

  get size(): number {
    return this.#tasks.size
  }

  get(id: string): TaskRecord | undefined {
    return this.#tasks.get(id)
  }

  /** Oldest first. */
  all(): TaskRecord[] {
    return [...this.#tasks.values()].sort((a, b) => a.createdAt - b.createdAt)
  }

  count(role: TaskRecord['role'], account: string): number {
    return this.#counts.get(`${role} ${account}`) ?? 0
  }

  /** Whether this node is waiting on a task of that worker's. */
  hasHired(did: string): boolean {
    return this.#counts.has(`hired ${did}`)
  }

  /** Any task, open or not. */
  async read(id: string): Promise<TaskRecord | undefined> {
    return this.#tasks.get(id) ?? readJson<TaskRecord>(this.#core.store, taskKey(id))
  }

  /** Tells of each write of a task, the one that ends it too. */
  onChange(listener: Listener): void {
    this.#listeners.push(listener)
  }

  /** The task once it is final or `isEnough`, or as it stands when the time is up or the signal aborts. */
  wait(
    id: string,
    isEnough: (task: TaskRecord) => boolean,
    ms = 0,
    signal?: AbortSignal,
  ): Promise<TaskRecord | undefined> {
    const current = this.#tasks.get(id)
    const over = ms <= 0 || signal?.aborted || this.#core.jobs.signal.aborted
    if (current === undefined || over || isEnough(current)) return this.read(id)
    return new Promise((resolve) => {
      const waiters = this.#waiters.get(id) ?? new Set()
      const stop = (): void => waiter()
      const waiter = (task?: TaskRecord): void => {
        if (task !== undefined && !isFinal(task.state) && !isEnough(task)) return
        cancel()
        signal?.removeEventListener('abort', stop)
        waiters.delete(waiter)
        if (waiters.size === 0) this.#waiters.delete(id)
        resolve(task ?? this.#tasks.get(id))
      }
      const cancel = this.#core.clock.after(ms, stop)
      signal?.addEventListener('abort', stop)
      this.#waiters.set(id, waiters.add(waiter))
    })
  }

  /** Ends every wait, as the node stops. */
  release(): void {
    for (const waiters of this.#waiters.values()) for (const waiter of waiters) waiter()
  }

  #take(task: TaskRecord): void {
    const previous = this.#tasks.get(task.id)
    if (previous !== undefined) this.#count(previous, -1)
    if (isFinal(task.state)) this.#tasks.delete(task.id)
    else {
      this.#tasks.set(task.id, task)
      this.#count(task, 1)
    }
    for (const listener of this.#listeners) listener(task, previous)
    for (const waiter of this.#waiters.get(task.id) ?? []) waiter(task)
  }

  #count({ role, account, peer }: TaskRecord, change: number): void {
    for (const name of role === 'worker' ? [`${role} ${account}`] : [`${role} ${account}`, `hired ${peer}`]) {
      const count = (this.#counts.get(name) ?? 0) + change
      if (count === 0) this.#counts.delete(name)
      else this.#counts.set(name, count)
    }
  }
}
