// The files that the nodes have open. A real crash would close them, but a simulated one only stops the code that would.
import { promises } from 'node:fs'
import type { FileHandle } from 'node:fs/promises'
import { syncBuiltinESMExports } from 'node:module'
import { sep } from 'node:path'
import type { World } from './world.ts'

// Longer than a transfer whose other side has died may stand still.
const GIVE_UP_MS = 60_000

const opened = new Map<FileHandle, string>()
const { open } = promises
promises.open = async (path, ...rest) => {
  const file = await open(path, ...rest)
  opened.set(file, String(path))
  return file
}
syncBuiltinESMExports()

/** Gives a check for the end of the run: a node that has lived through it holds no file. */
export function watchFiles(world: World) {
  const lives = world.nodes.map((node) => ({ node, process: node.process }))
  const leaked = () =>
    lives
      .filter(({ node, process }) => node.process === process)
      .flatMap(({ node }) =>
        [...opened].filter(([{ fd }, path]) => fd >= 0 && path.startsWith(node.home + sep)),
      )
      .map(([, path]) => path)
  return async () => {
    if (leaked().length > 0) await world.net.clock.advance(GIVE_UP_MS)
    world.require('no fault of its own', leaked().length === 0, `never closed: ${leaked().join()}`)
  }
}

/** Left to the garbage collector, each would be a warning, or in later versions of Node an error. */
export async function closeFiles() {
  await Promise.all([...opened.keys()].map((file) => file.close()))
  opened.clear()
}
