// Keeps a harness's folder of skills equal to the active ones, without touching what anyone else put there.
import { createHash } from 'node:crypto'
import { lstatSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { z } from 'zod'
import type { OutputOf } from '../../client/calls.ts'
import { prepareFolder } from '../../client/task-files.ts'
import { writePrivateFile } from '../../config/home.ts'
import { readTextFile } from '../../config/text-file.ts'
import { SkillName } from '../../protocol/skill.ts'
import { CliError } from '../errors.ts'

type Folder = OutputOf<'skills.compile'>['folders'][number]

const MANIFEST = '.anp-node-skills.json'
const STAGE = '.anp-node-partial'

/** By folder: whose it is, and what it held when it was written. It has two digests while it is being replaced. */
const Manifest = z.record(SkillName, z.object({ owner: z.string(), digests: z.array(z.string()) }))
type Manifest = z.output<typeof Manifest>

const digestOf = (files: [string, string][]): string =>
  createHash('sha256')
    .update(
      JSON.stringify(
        files
          .map((one) => one.map((text) => text.normalize()))
          .sort(([a = ''], [b = '']) => (a < b ? -1 : 1)),
      ),
    )
    .digest('base64url')

function filesIn(folder: string, under = ''): [string, string][] {
  return readdirSync(join(folder, under), { withFileTypes: true }).flatMap((entry): [string, string][] => {
    const path = under + entry.name
    // Running a skill's script, or only looking at its folder, leaves these.
    if (['__pycache__', '.DS_Store'].includes(entry.name)) return []
    if (entry.isDirectory()) return filesIn(folder, `${path}/`)
    return [[path, entry.isFile() ? readFileSync(join(folder, path), 'utf8') : '\0']]
  })
}

function digestAt(path: string): string | undefined {
  const found = lstatSync(path, { throwIfNoEntry: false })
  return found && (found.isDirectory() ? digestOf(filesIn(path)) : '')
}

function readManifest(path: string): Manifest {
  if (lstatSync(path, { throwIfNoEntry: false }) === undefined) return {}
  try {
    return Manifest.parse(JSON.parse(readTextFile(path)))
  } catch {
    throw new CliError('invalid_input', `${path} is damaged`, 'Delete it, and compile again.')
  }
}

interface Options {
  /** The space and the kind. */
  owner: string
  /** These are all the active ones, so any other that this owner wrote goes. */
  isAll: boolean
  force?: boolean | undefined
}

export async function writeFolders(
  out: string,
  folders: Folder[],
  { owner, isAll, force }: Options,
): Promise<{ written: string[]; removed: string[] }> {
  await prepareFolder(out)
  const manifest = new Map(Object.entries(readManifest(join(out, MANIFEST))))
  const save = (): void =>
    writePrivateFile(join(out, MANIFEST), `${JSON.stringify(Object.fromEntries(manifest), null, 2)}\n`)
  const wanted = new Map(folders.map(({ name, files }) => [name, digestOf(Object.entries(files))]))
  const removed = [...manifest].flatMap(([name, row]) =>
    isAll && row.owner === owner && !wanted.has(name) ? name : [],
  )

  for (const name of [...wanted.keys(), ...removed]) {
    const [path, row] = [join(out, name), manifest.get(name)]
    const found = digestAt(path)
    if (found === undefined || found === wanted.get(name)) continue
    if (row?.owner !== owner)
      throw new CliError(
        'conflict',
        `${path} is there already, and was not compiled from ${owner}`,
        'Move it, or name another folder.',
      )
    if (!force && !row.digests.includes(found))
      throw new CliError(
        'conflict',
        `${path} has been changed since it was compiled`,
        'Propose that folder to keep the change, or add --force to discard it.',
      )
  }

  for (const [name, digest] of wanted)
    manifest.set(name, { owner, digests: [digest, ...(manifest.get(name)?.digests ?? [])] })
  save()
  const stage = join(out, STAGE)
  const discard = (path: string): void => rmSync(path, { recursive: true, force: true })
  // Moved aside first, so that a harness never loads a part of one.
  const retire = (path: string): void => {
    if (digestAt(path) !== undefined) renameSync(path, join(stage, 'old'))
  }
  for (const { name, files } of [...folders, ...removed.map((one) => ({ name: one, files: undefined }))]) {
    const [path, digest] = [join(out, name), wanted.get(name)]
    if (digestAt(path) !== digest) {
      discard(stage)
      mkdirSync(stage)
      for (const [file, text] of Object.entries(files ?? {})) {
        mkdirSync(dirname(join(stage, 'new', file)), { recursive: true })
        writeFileSync(join(stage, 'new', file), text, {
          flush: true,
          mode: text.startsWith('#!') ? 0o777 : 0o666,
        })
      }
      retire(path)
      if (files !== undefined) renameSync(join(stage, 'new'), path)
    }
    if (digest === undefined) manifest.delete(name)
    else manifest.set(name, { owner, digests: [digest] })
  }
  discard(stage)
  save()
  return { written: [...wanted.keys()], removed }
}
