// A command's files: those that it finds in in/, and those that it leaves in out/.
import { constants } from 'node:fs'
import { chown, lstat, open, readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { codeOf, messageOf, quote, Refusal } from '../../../did/refusal.ts'
import { backoffMs, sleep } from '../../core/world.ts'
import { MAX_TASK_FILES, untilAborted } from '../files.ts'
import { noteProgress } from '../worker/leases.ts'
import type { Run } from './handler.ts'
import type { Account } from './workspace.ts'

const READ_BYTES = 2 ** 20
const FIRST_PAUSE_MS = 1000
const LONGEST_PAUSE_MS = 60_000
// Folders and links count too, so that a tree of them cannot keep the node walking.
const MAX_ENTRIES = 4 * MAX_TASK_FILES

export async function fillIn(
  { tasks, assignment }: Run,
  folder: string,
  account: Account | undefined,
): Promise<void> {
  for (const file of assignment.files ?? []) {
    const path = join(folder, 'in', file.name)
    await tasks.attachments.copyTo(file, path)
    if (account !== undefined) await chown(path, account.uid, account.gid)
  }
}

/** Attaches the regular files under out/. One in a folder is named by its path, as in `pages_1.png`. */
export async function collectOut(run: Run, folder: string, account: Account | undefined): Promise<void> {
  const { tasks, assignment } = run
  const skipped: string[] = []
  let entries = 0
  // Paths are bytes, since a name need not be UTF-8.
  const visit = async (path: Buffer, names: string[]): Promise<void> => {
    if (entries++ > MAX_ENTRIES)
      throw new Refusal('too_large', `out/ holds more than ${MAX_TASK_FILES} files; pack them in an archive`)
    const found = await lstat(path)
    if (found.isDirectory()) {
      for (const name of (await readdir(path, 'buffer')).sort((a, b) => a.compare(b)))
        await visit(Buffer.concat([path, Buffer.from('/'), name]), [...names, name.toString()])
    } else if (
      !found.isFile() ||
      !(await whenThereIsRoom(run, () => attach(run, path, names.join('_'), account)))
    )
      skipped.push(['out', ...names].join('/'))
  }
  try {
    await visit(Buffer.from(join(folder, 'out')), [])
  } catch (error) {
    // A command may remove the folder that it does not need.
    if (entries === 1 && codeOf(error) === 'ENOENT') return
    if (!(error instanceof Error && 'syscall' in error)) throw error
    throw new Refusal('invalid_output', `what the command left in out/ cannot be read: ${codeOf(error)}`)
  }
  if (skipped.length === 0) return
  const message = `left out, since only the command's own regular files go back: ${skipped.map((one) => quote(one)).join(', ')}`
  tasks.core.log.warn('handler.files', { task: assignment.id, files: skipped.length, effect: 'not sent' })
  await noteProgress(tasks, assignment.lease, message).catch(() => {})
}

/** The work has been done, so a full disk is waited out for as long as the attempt may last. */
async function whenThereIsRoom<T>(run: Run, store: () => Promise<T>): Promise<T> {
  const { clock, random, log } = run.tasks.core
  for (let failures = 1; ; failures++) {
    run.signal().throwIfAborted()
    try {
      return await store()
    } catch (error) {
      if (codeOf(error) !== 'unavailable') throw error
      if (failures === 1) log.warn('handler.no_room', { task: run.assignment.id, reason: messageOf(error) })
      await sleep(clock, backoffMs(random, failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS), run.signal())
    }
  }
}

async function attach(run: Run, path: Buffer, name: string, account: Account | undefined): Promise<boolean> {
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK)
  try {
    // The node may be root. What it reads for another user must be theirs, however links led to it.
    const opened = await file.stat()
    if (!opened.isFile() || (account !== undefined && opened.uid !== account.uid)) return false
    const chunks = file.createReadStream({ autoClose: false, highWaterMark: READ_BYTES })
    await run.attach(name, untilAborted(chunks, run.signal()))
    return true
  } finally {
    await file.close()
  }
}
