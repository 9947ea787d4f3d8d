// Runs one of the operator's listed commands on a role or skill: with no shell, and within its time and output.
import { existsSync } from 'node:fs'
import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import type { Readable } from 'node:stream'
import { parseDuration } from '../../config/units.ts'
import { messageOf } from '../../did/refusal.ts'
import { type Skill, toFolder, toPrompt } from '../../protocol/skill.ts'
import { createWorkspace, lookUpUser, signalGroup, spawnLasting } from '../tasks/index.ts'
import type { Gates } from './gates.ts'
import type { Skills } from './skills.ts'

export interface Ran {
  /** Why it counts as failed, if it does. */
  fault: string | undefined
  stdout: string
  stderr: string
}

interface Order {
  argv: string[]
  gates: Gates
  skill: Skill
  input?: string
  signal: AbortSignal
}

/** Each run gets its own copy, so that none can change what the next is shown. No file is executable. */
export async function runListed(skills: Skills, order: Order): Promise<Ran> {
  const { gates, skill } = order
  if (gates.cwd !== undefined && !existsSync(gates.cwd))
    return { fault: `the folder ${gates.cwd} is gone`, stdout: '', stderr: '' }
  const account = gates.user === undefined ? undefined : await lookUpUser(gates.user)
  const placesIn = (path: string): { dir: string; prompt: string } => ({
    dir: join(path, 'in', skill.name),
    prompt: join(path, 'in', 'prompt.txt'),
  })
  const workspace = await createWorkspace(skills.core.home, '', account, async (path) => {
    const { dir, prompt } = placesIn(path)
    await writeFile(prompt, `${toPrompt(skill)}\n`)
    for (const [name, text] of Object.entries(toFolder(skill))) {
      await mkdir(dirname(join(dir, name)), { recursive: true })
      await writeFile(join(dir, name), text)
    }
  })
  try {
    // Never the candidate's own folder, where "python check.py" would find a file of its making.
    return await supervise(skills, order, gates.cwd ?? join(workspace.path, 'out'), placesIn(workspace.path))
  } finally {
    await workspace.remove()
  }
}

async function supervise(
  { core, tasks }: Skills,
  { argv, gates, input = '', signal }: Order,
  cwd: string,
  places: { dir: string; prompt: string },
): Promise<Ran> {
  const command = argv.map((word) =>
    word.replace(/\{(dir|prompt)\}/g, (_all, name: 'dir' | 'prompt') => places[name]),
  )
  const variables = { ANP_SKILL_DIR: places.dir, ANP_PROMPT_FILE: places.prompt }
  const child = await spawnLasting(tasks, { command, cwd, user: gates.user }, variables)
  const printed = { stdout: [] as Buffer[], stderr: [] as Buffer[] }
  let fault: string | undefined
  let bytes = 0
  const end = (why?: string): void => {
    fault ??= why
    signalGroup(child, 'SIGKILL')
    // A process that has left the group must not hold the run open by its pipes.
    if (why !== undefined) for (const stream of child.stdio) stream?.destroy()
  }
  const stop = (): void => end('it was stopped')
  const cancel = core.clock.after(parseDuration(gates.timeout) as number, () =>
    end(`it ran for more than ${gates.timeout} (timeout)`),
  )
  signal.addEventListener('abort', stop)
  if (signal.aborted) stop()
  for (const name of ['stdout', 'stderr'] as const) {
    child[name]?.on('data', (chunk: Buffer) => {
      if ((bytes += chunk.length) <= gates.maxOutput) printed[name].push(chunk)
      else end(`it printed more than ${gates.maxOutput} bytes (maxOutput)`)
    })
  }
  ;(child.stdio[3] as Readable | undefined)?.on('error', () => {}).resume()
  child.stdin?.on('error', () => {}).end(input)
  child.once('exit', () => end())
  await new Promise<void>((resolve) => {
    child.once('error', (error) => resolve(end(`it could not be started: ${messageOf(error)}`)))
    child.once('close', (code, by) => {
      if (code !== 0)
        fault ??=
          code === 127
            ? `there is no program ${JSON.stringify(argv[0])}`
            : `it ended with ${by ?? `status ${code}`}`
      resolve()
    })
  })
  cancel()
  signal.removeEventListener('abort', stop)
  return {
    fault,
    stdout: Buffer.concat(printed.stdout).toString(),
    stderr: Buffer.concat(printed.stderr).toString(),
  }
}
