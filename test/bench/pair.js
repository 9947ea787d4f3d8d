import { fork } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'

function startSide(execArgv) {
  const child = fork(new URL('side.js', import.meta.url), { execArgv, stdio: ['ignore', 2, 2, 'ipc'] })
  const ended = once(child, 'exit')
  return {
    async ask(command, options) {
      child.send({ command, ...options })
      const [answer] = await Promise.race([
        once(child, 'message'),
        ended.then(() => [{ error: 'a process ended early' }]),
      ])
      if (answer.error !== undefined) throw new Error(answer.error)
      return answer
    },
    async close() {
      if (child.connected) child.disconnect()
      await ended
    },
  }
}

/** A requester and a worker of one contender, each in a process of its own. */
export class Pair {
  #sides

  constructor(profileDir) {
    const flags = (name) =>
      profileDir === undefined
        ? []
        : ['--cpu-prof', `--cpu-prof-dir=${profileDir}`, `--cpu-prof-name=${name}.cpuprofile`]
    this.#sides = { requester: startSide(flags('requester')), worker: startSide(flags('worker')) }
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
    await requester.ask('connect', ready)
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
      perSecond: tasks / seconds,
      requesterMicros,
      workerMicros,
      workerMegabytes: after[1].rssBytes / 1e6,
    }
  }

  close() {
    return Promise.all(Object.values(this.#sides).map((side) => side.close()))
  }
}
