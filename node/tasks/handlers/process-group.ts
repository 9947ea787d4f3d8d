import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process'
import { existsSync } from 'node:fs'

/**
 * The wrapper of every command, which comes as its arguments and is never spliced into this text.
 *
 * The loop closes inherited files: LevelDB opens its own without close-on-exec, so a command could
 * otherwise write into the store. dash cannot close a descriptor above 9, hence bash where there is one.
 *
 * The subshell is a watchdog. It reads from a pipe that only the node holds open, so it wakes however the
 * node dies, and then kills the whole group. It is forked twice, so that it is no child of the command:
 * a program that waits for all of its children would otherwise wait for ever.
 */
const WRAPPER = `
for fd in /proc/self/fd/*; do fd=\${fd##*/}; case $fd in [0-3]|*[!0-9]*) ;; *) eval "exec $fd>&-";; esac; done
(trap '' TERM INT HUP; (read -r _ <&3; kill -s KILL 0) </dev/null >/dev/null 2>&1 &)
exec 3<&-
exec "$@"
`

/** Runs a shell line, or a program with exactly these arguments, in a process group of its own, which cannot outlive this process. */
export function spawnGroup(
  command: string | string[],
  stdin: number | 'pipe',
  options: SpawnOptions,
): ChildProcess {
  // With -p, bash runs no start-up file that the environment names.
  const [shell, ...flags] = existsSync('/bin/bash') ? ['/bin/bash', '-p'] : ['/bin/sh']
  return spawn(
    shell as string,
    [
      ...flags,
      '-c',
      WRAPPER,
      'anp-node',
      ...(typeof command === 'string' ? ['/bin/sh', '-c', command] : command),
    ],
    {
      ...options,
      detached: true,
      stdio: [stdin, 'pipe', 'pipe', 'pipe'],
    },
  )
}

/** The watchdog keeps the group's id in use until it is killed, so the id cannot have passed to another. */
export function signalGroup({ pid }: ChildProcess, signal: NodeJS.Signals): void {
  try {
    if (pid !== undefined) process.kill(-pid, signal)
  } catch {
    // The group has already gone.
  }
}
