import { execFile } from 'node:child_process'
import {
  chmod,
  chown,
  type FileHandle,
  mkdir,
  mkdtemp,
  open,
  readdir,
  rm,
  unlink,
  writeFile,
} from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import type { Home } from '../../../config/home.ts'
import { hashText } from '../../../did/digest.ts'
import { codeOf, quote, Refusal } from '../../../did/refusal.ts'

export interface Account {
  uid: number
  gid: number
}

/** One attempt's scratch folder and input. */
export interface Workspace {
  path: string
  stdin: FileHandle
  remove(): Promise<void>
}

export async function lookUpUser(user: string): Promise<Account> {
  const id = async (flag: string): Promise<number> =>
    Number((await promisify(execFile)('id', [flag, '--', user])).stdout)
  try {
    return { uid: await id('-u'), gid: await id('-g') }
  } catch {
    throw new Refusal('not_found', `there is no user ${quote(user)} on this machine`, {
      hint: 'Create it first.',
    })
  }
}

// Another user cannot enter the home, so its folders lie in the system's temporary one.
const sharedPrefix = (home: Home): string => `anp-node-${hashText(home.path).slice(0, 12)}-`

/** `fill` runs while the folder is still the node's alone, so that no link of another user's can lie in its way. */
export async function createWorkspace(
  home: Home,
  input: string,
  account: Account | undefined,
  fill: (path: string) => Promise<void>,
): Promise<Workspace> {
  await mkdir(home.work, { recursive: true, mode: 0o700 })
  const path = await mkdtemp(
    account === undefined ? join(home.work, 'task-') : join(tmpdir(), sharedPrefix(home)),
  )
  let stdin: FileHandle | undefined
  const remove = (): Promise<void> => Promise.resolve(stdin?.close()).finally(() => removeTree(path))
  try {
    // A pipe would end early if the node died, and the command would take that for the end of its input.
    const file = join(path, 'input')
    await writeFile(file, input, { mode: 0o600 })
    const folders = [join(path, 'in'), join(path, 'out')]
    for (const folder of folders) await mkdir(folder)
    await fill(path)
    stdin = await open(file)
    await unlink(file)
    if (account !== undefined) {
      await stdin.chown(account.uid, account.gid)
      for (const folder of [...folders, path]) await chown(folder, account.uid, account.gid)
    }
    return { path, stdin, remove }
  } catch (error) {
    await remove()
    throw error
  }
}

/** Removes what the commands of a node that was killed left behind. */
export async function clearWorkspaces(home: Home): Promise<void> {
  const names = process.getuid?.() === 0 ? await readdir(tmpdir()).catch(() => []) : []
  const shared = names
    .filter((name) => name.startsWith(sharedPrefix(home)))
    .map((name) => join(tmpdir(), name))
  for (const path of [home.work, ...shared]) await removeTree(path)
}

/** A command may leave read-only folders, which only root can empty as they are. */
async function removeTree(path: string): Promise<void> {
  const remove = (): Promise<void> => rm(path, { recursive: true, force: true })
  try {
    await remove()
  } catch (error) {
    if (codeOf(error) !== 'EACCES') throw error
    await makeWritable(path)
    await remove()
  }
}

async function makeWritable(folder: string): Promise<void> {
  // The removal that failed may still be taking away other branches. The next one reports what matters.
  const entries = await chmod(folder, 0o700)
    .then(() => readdir(folder, { withFileTypes: true }))
    .catch(() => [])
  for (const entry of entries) if (entry.isDirectory()) await makeWritable(join(folder, entry.name))
}
