import { spawn } from 'node:child_process'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { finished, freePort, MAIN, ROOT, type Sandbox } from './processes.ts'

export const read = (path: string) => readFileSync(join(ROOT, path), 'utf8')

/** What stands under a heading such as `## Ratings`, up to the next one of its rank. */
export function section(page: string, heading: string) {
  const [, text] = read(page).split(`\n${heading}\n`)
  if (text === undefined) throw new Error(`${page} has no heading "${heading}"`)
  return text.split(new RegExp(`^#{1,${heading.indexOf(' ')}} `, 'm'))[0] as string
}

export function shellBlocks(page: string) {
  return [...read(page).matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block as string)
}

/** Runs a script with `anp-node` on the PATH. The usual ports may be in use here, so free ones stand in. */
export async function runScript(sandbox: Sandbox, script: string, main = MAIN) {
  const bin = join(sandbox.folder, 'bin')
  mkdirSync(bin)
  writeFileSync(join(bin, 'anp-node'), `#!/bin/sh\nexec "${process.execPath}" "${main}" "$@"\n`, {
    mode: 0o755,
  })
  const usual = [...new Set(['7400', '7401', ...(script.match(/\b74\d\d\b/g) ?? [])])]
  const free = await Promise.all(usual.map(async () => String(await freePort())))
  const moved = script
    .replace(/(anp-node start --detach --home (?:requester|buyer))\n/, '$1 --port 7400 --api-port 7401\n')
    .replace(/\b74\d\d\b/g, (port) => free[usual.indexOf(port)] as string)
  const env = { ...sandbox.env, PATH: `${bin}:${process.env.PATH}` }
  return finished(spawn('/bin/sh', ['-ec', moved], { cwd: sandbox.folder, env }))
}
