// A key file on its way to another machine, which has neither its passphrase nor its generated secret.
import { existsSync } from 'node:fs'
import { readTextFile } from '../../../config/text-file.ts'
import type { Random } from '../../core/world.ts'
import {
  createLock,
  KeyFile,
  type KeyRole,
  openLock,
  parseKeyFile,
  type SealedKey,
  saveSecret,
  seal,
  secretPathOf,
  unseal,
} from './key-file.ts'

const open = (file: KeyFile, unlock: string | undefined, where: string): Promise<Buffer> =>
  openLock(file, ['libp2p', file.keys.libp2p], unlock, where)

/** The passphrase or generated secret that opens a key file here. */
export async function unlockOf(text: string, passphrase: string | undefined, where: string): Promise<string> {
  const file = parseKeyFile(KeyFile, text, where)
  const path = secretPathOf(file)
  // A passphrase that is set for a backup of a home which has none is not the one for its keys.
  const unlock = path !== undefined && existsSync(path) ? readTextFile(path).trim() : passphrase
  await open(file, unlock, where)
  return unlock as string
}

/** The file as this machine can open it: under its passphrase, or where it has none, under a generated secret. */
export async function relock(
  text: string,
  unlock: string,
  passphrase: string | undefined,
  random: Random,
): Promise<string> {
  const file = parseKeyFile(KeyFile, text, "the backup's key file")
  const before = await open(file, unlock, 'the backup')
  // An offline root opens with the secret that it was exported under.
  if (file.secretId !== undefined && passphrase === undefined) saveSecret(file.secretId, unlock)
  if (passphrase === (file.secretId === undefined ? unlock : undefined)) return text
  const { lock, key } = await createLock(passphrase, random)
  const reseal = (role: KeyRole, entry: SealedKey): SealedKey => {
    const { publicKey, place, retiredAt } = entry
    const seed = unseal(before, role, entry)
    return seed === undefined ? entry : seal(key, random, role, { publicKey, place, retiredAt }, seed)
  }
  const byRole = (entries: Partial<Record<KeyRole, SealedKey | undefined>>): object =>
    Object.fromEntries(
      Object.entries(entries).map(([role, entry]) => [role, entry && reseal(role as KeyRole, entry)]),
    )
  const retired = file.retired?.map((entry) => ({ role: entry.role, ...reseal(entry.role, entry) }))
  return `${JSON.stringify({ ...lock, keys: byRole(file.keys), next: file.next && byRole(file.next), retired }, null, 2)}\n`
}

/** A name for the node that no rotation or move changes. */
export const ownerOf = (text: string): string =>
  parseKeyFile(KeyFile, text, 'the key file').keys.libp2p.publicKey
