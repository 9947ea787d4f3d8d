import { join } from 'node:path'
import { startSide } from './process.js'

/** A requester and a worker of one contender, each in a process of its own. */
export class Pair {
  #sides

  constructor(profileDir) {
    const start = (name) => startSide('side.js', name, profileDir)
    this.#sides = { requester: start('requester'), worker: start('worker') }
  }

  async start(folder, options) {
    const { requester, worker } = this.#sides
    const { address } = await requester.ask('start', {
      ...options,
      role: 'requester',
      home: join(folder, 'requester'),
    })
    const ready = await worker.ask('start', {
      ...options,
      role: 'worker',
      home: join(folder, 'worker'),
      requester: address,
    })
    this.worker = ready
    await requester.ask('connect', ready)
    if (options.stored === undefined) return
    await requester.ask('load', { ms: 0, inFlight: 1, inputBytes: 600 })
    await Promise.all([requester, worker].map((side) => side.ask('fill', { count: options.stored })))
  }

  async measure(load) {
    const usage = () => Promise.all(Object.values(this.#sides).map((side) => side.ask('usage')))
    const before = await usage()
    const { tasks, seconds } = await this.#sides.requester.ask('load', load)
    const after = await usage()
    const [requesterMicros, workerMicros] = after.map(
      ({ cpuMicros }, at) => (cpuMicros - before[at].cpuMicros) / tasks,
    )
    return {
      tasks,
      perSecond: tasks / seconds,
      requesterMicros,
      workerMicros,
      workerMegabytes: after[1].rssBytes / 1e6,
    }
  }

  /** Stops both processes where they are, or lets them go on. */
  freeze(isFrozen) {
    for (const side of Object.values(this.#sides)) side.signal(isFrozen ? 'SIGSTOP' : 'SIGCONT')
  }

  close() {
    this.freeze(false)
    return Promise.all(Object.values(this.#sides).map((side) => side.ask('stop').finally(() => side.close())))
  }
}
