import { fork } from 'node:child_process'
import { once } from 'node:events'

/** Starts a script in a process of its own. With `profileDir`, it leaves a CPU profile there. */
export function startSide(script, name, profileDir) {
  const execArgv =
    profileDir === undefined
      ? []
      : ['--cpu-prof', `--cpu-prof-dir=${profileDir}`, `--cpu-prof-name=${name}.cpuprofile`]
  const child = fork(new URL(script, import.meta.url), { execArgv, stdio: ['ignore', 2, 2, 'ipc'] })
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
    signal: (name) => child.kill(name),
    async close() {
      if (child.connected) child.disconnect()
      await ended
    },
  }
}

/** The other end: does what the parent asks, and answers with the result. */
export function obey(commands) {
  process.on('message', ({ command, ...options }) => {
    Promise.resolve(commands[command](options)).then(
      (result) => process.send(result ?? {}),
      (error) => process.send({ error: error.stack }),
    )
  })
  process.on('disconnect', () => process.exit(0))
}
