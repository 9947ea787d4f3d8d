import { basename } from 'node:path'
import type { Daemon } from '../support/processes.ts'

/** Has each node save the other, so that they take grants and requests from one another. */
export async function befriend(one: Daemon, other: Daemon) {
  await one.client.peers.add({ name: basename(other.home), peer: other.did })
  await other.client.peers.add({ name: basename(one.home), peer: one.did })
}

/** `ok`, or the code of the error or outcome with which a command exits 1. */
export async function verdictOf(node: Daemon, ...args: string[]): Promise<string> {
  const { status, json } = await node.run([...args, '--json'])
  if (status === 0) return 'ok'
  return status === 1 ? (json.error ?? json).code : `exit status ${status}`
}

/** Writes records one to a commit. */
export async function fill({ client }: Daemon, space: string, count: number) {
  await Promise.all(
    Array.from({ length: count }, (_, n) =>
      client.state.put({ space, key: `task/n${n}`, body: `Item ${n}` }),
    ),
  )
}
