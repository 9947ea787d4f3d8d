import { createCipheriv, createDecipheriv, type ScryptOptions, scrypt } from 'node:crypto'
import { existsSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { z } from 'zod'
import { secretsFolder, writePrivateFile } from '../../../config/home.ts'
import { readTextFile } from '../../../config/text-file.ts'
import { toBase64url } from '../../../did/encoding.ts'
import { parseJson } from '../../../did/json.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { readShape } from '../../../protocol/shape.ts'
import { type Random, randomHex } from '../../core/world.ts'

export type KeyRole = 'root' | 'signing' | 'libp2p'

export const OFFLINE = 'offline'

/** Each key is sealed by itself, so that one can be replaced or taken away without the others. */
const SealedKey = z.object({
  publicKey: z.string(),
  /** Where the secret is, if not here: the URI of a signer, or `offline`. */
  place: z.string().optional(),
  retiredAt: z.string().optional(),
  nonce: z.base64url(),
  /** Without a secret it is a bare tag, which still keeps whoever lacks the passphrase from adding a key. */
  sealed: z.base64url(),
})
export type SealedKey = z.output<typeof SealedKey>

/** What turns a passphrase into the key that seals the others. */
const Lock = z.object({
  version: z.literal(1),
  /** Names the generated secret that stands in for a passphrase. */
  secretId: z
    .string()
    .regex(/^[0-9a-f]{32}$/)
    .optional(),
  scrypt: z.object({ salt: z.base64url(), N: z.int().max(2 ** 20), r: z.int().max(16), p: z.int().max(16) }),
})
export type Lock = z.output<typeof Lock>

export const KeyFile = Lock.extend({
  keys: z.object({ root: SealedKey, signing: SealedKey, libp2p: SealedKey }),
  /** Keys that are on disk before the store names them, so that a crash between the two loses neither. */
  next: z.object({ root: SealedKey.optional(), signing: SealedKey.optional() }).optional(),
  retired: z.array(SealedKey.extend({ role: z.enum(['root', 'signing']) })).optional(),
})
export type KeyFile = z.output<typeof KeyFile>

/** A root that has left its home, under that home's lock. */
export const RootFile = Lock.extend({ type: z.literal('RootKey'), root: SealedKey })
export type RootFile = z.output<typeof RootFile>

// OWASP's figures for 64 MiB. A generated secret cannot be guessed, so it needs no stretching.
const PASSPHRASE_COST = { N: 2 ** 16, r: 8, p: 2 }
const SECRET_COST = { N: 2, r: 8, p: 1 }
const CIPHER = 'aes-256-gcm'
const TAG_BYTES = 16

export const secretPathOf = ({ secretId }: Pick<Lock, 'secretId'>): string | undefined =>
  secretId && join(secretsFolder(), secretId)

type Label = Pick<SealedKey, 'publicKey' | 'place' | 'retiredAt'>

const labelOf = (role: KeyRole, { publicKey, place, retiredAt }: Label): Buffer =>
  Buffer.from([role, publicKey, place, retiredAt].filter((part) => part !== undefined).join(' '))

export function seal(
  key: Buffer,
  random: Random,
  role: KeyRole,
  label: Label,
  seed: Uint8Array = Buffer.of(),
): SealedKey {
  const nonce = random(12)
  const cipher = createCipheriv(CIPHER, key, nonce).setAAD(labelOf(role, label))
  const sealed = Buffer.concat([cipher.update(seed), cipher.final(), cipher.getAuthTag()])
  return { ...label, nonce: toBase64url(nonce), sealed: toBase64url(sealed) }
}

/** The seed, which is empty where the secret is elsewhere. It is `undefined` if the seal does not hold. */
export function unseal(key: Buffer, role: KeyRole, entry: SealedKey): Uint8Array | undefined {
  try {
    const bytes = Buffer.from(entry.sealed, 'base64url')
    const nonce = Buffer.from(entry.nonce, 'base64url')
    const decipher = createDecipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES })
    decipher.setAAD(labelOf(role, entry)).setAuthTag(bytes.subarray(-TAG_BYTES))
    return Buffer.concat([decipher.update(bytes.subarray(0, -TAG_BYTES)), decipher.final()])
  } catch {
    return undefined
  }
}

function deriveKey(passphrase: string, { salt, ...cost }: Lock['scrypt']): Promise<Buffer> {
  const options: ScryptOptions = { ...cost, maxmem: 256 * cost.N * cost.r + 2 ** 20 }
  return new Promise((resolve, reject) => {
    // Keyboards differ in how they compose accents.
    scrypt(passphrase.normalize('NFKC'), Buffer.from(salt, 'base64url'), 32, options, (error, key) =>
      error === null ? resolve(key) : reject(error),
    )
  })
}

export async function createLock(
  given: string | undefined,
  random: Random,
): Promise<{ lock: Lock; key: Buffer }> {
  const secretId = given === undefined ? randomHex(random, 16) : undefined
  const passphrase = given ?? randomHex(random, 32)
  if (secretId !== undefined) saveSecret(secretId, passphrase)
  const cost = { salt: toBase64url(random(16)), ...(given === undefined ? SECRET_COST : PASSPHRASE_COST) }
  return { lock: { version: 1, secretId, scrypt: cost }, key: await deriveKey(passphrase, cost) }
}

export function saveSecret(secretId: string, secret: string): void {
  try {
    mkdirSync(secretsFolder(), { recursive: true, mode: 0o700 })
    writePrivateFile(secretPathOf({ secretId }) as string, `${secret}\n`)
  } catch (error) {
    throw new Refusal('unavailable', `cannot keep the secret that protects the keys: ${messageOf(error)}`, {
      hint: 'Set ANP_NODE_PASSPHRASE or ANP_NODE_PASSPHRASE_FILE instead.',
    })
  }
}

/** The sealing key, tried on `sample`. `where` names the home or file in messages. */
export async function openLock(
  lock: Lock,
  sample: [KeyRole, SealedKey],
  given: string | undefined,
  where: string,
): Promise<Buffer> {
  const secretPath = secretPathOf(lock)
  const refuse = (message: string, hint: string): Refusal =>
    new Refusal('wrong_passphrase', message, { hint })
  if (given === undefined && secretPath === undefined) {
    throw refuse(
      `the keys in ${where} are under a passphrase, and none is set`,
      'Set ANP_NODE_PASSPHRASE, or ANP_NODE_PASSPHRASE_FILE to a file that holds it.',
    )
  }
  if (given === undefined && !existsSync(secretPath as string)) {
    throw refuse(
      `the secret that opens the keys in ${where} is not at ${secretPath}`,
      'Copy it from the account that made this home, or point ANP_NODE_PASSPHRASE_FILE at it.',
    )
  }
  const key = await deriveKey(given ?? readTextFile(secretPath as string).trim(), lock.scrypt)
  if (unseal(key, ...sample) !== undefined) return key
  throw refuse(
    `the passphrase does not open the keys in ${where}`,
    secretPath === undefined
      ? 'Set ANP_NODE_PASSPHRASE, or its _FILE, to the one that this home was made with.'
      : `This home was made without one. Unset ANP_NODE_PASSPHRASE to use the secret at ${secretPath}.`,
  )
}

export function readKeyFile<Schema extends z.ZodType>(schema: Schema, path: string): z.output<Schema> {
  return parseKeyFile(schema, readTextFile(path), path)
}

export function parseKeyFile<Schema extends z.ZodType>(
  schema: Schema,
  text: string,
  path: string,
): z.output<Schema> {
  try {
    return readShape(schema, parseJson(text), 'it')
  } catch (error) {
    throw unreadable(path, messageOf(error))
  }
}

export function unreadable(path: string, reason: string): Refusal {
  return new Refusal('invalid_input', `${path} cannot be read: ${reason}`, {
    hint: 'Restore it from a copy, or run the newer anp-node that wrote it.',
  })
}
