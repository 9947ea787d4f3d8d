import { createCipheriv, createDecipheriv, type ScryptOptions, scrypt } from 'node:crypto'
import { existsSync, mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { z } from 'zod'
import { type Home, secretsFolder, writePrivateFile } from '../../config/home.ts'
import { readTextFile } from '../../config/text-file.ts'
import { ed25519 } from '../../did/ed25519.ts'
import { toBase64url } from '../../did/encoding.ts'
import { parseJson } from '../../did/json.ts'
import { toMultikey } from '../../did/public-key.ts'
import { messageOf, Refusal } from '../../did/refusal.ts'
import { readShape } from '../../protocol/shape.ts'
import { type Random, randomHex } from '../core/world.ts'

/** Each key is sealed by itself, so that one can be replaced or taken away without the others. */
const SealedKey = z.object({ publicKey: z.string(), nonce: z.base64url(), sealed: z.base64url() })

const KeyFile = z.object({
  version: z.literal(1),
  /** Names the generated secret that stands in for a passphrase. */
  secretId: z
    .string()
    .regex(/^[0-9a-f]{32}$/)
    .optional(),
  scrypt: z.object({ salt: z.base64url(), N: z.int().max(2 ** 20), r: z.int().max(16), p: z.int().max(16) }),
  keys: z.object({ root: SealedKey, signing: SealedKey, libp2p: SealedKey }),
})
type KeyFile = z.output<typeof KeyFile>

export type KeyRole = keyof KeyFile['keys']

export interface Keys {
  /** Public keys, as Multikeys. */
  public: Record<KeyRole, string>
  /** Where the generated secret is. There is none under a passphrase. */
  secretPath: string | undefined
  seed(role: KeyRole): Uint8Array
}

// OWASP's figures for 64 MiB. A generated secret cannot be guessed, so it needs no stretching.
const PASSPHRASE_COST = { N: 2 ** 16, r: 8, p: 2 }
const SECRET_COST = { N: 2, r: 8, p: 1 }
const CIPHER = 'aes-256-gcm'
const TAG_BYTES = 16

const secretPathOf = (id: string | undefined): string | undefined => id && join(secretsFolder(), id)

function deriveKey(passphrase: string, { salt, ...cost }: KeyFile['scrypt']): Promise<Buffer> {
  const options: ScryptOptions = { ...cost, maxmem: 256 * cost.N * cost.r + 2 ** 20 }
  return new Promise((resolve, reject) => {
    // Keyboards differ in how they compose accents.
    scrypt(passphrase.normalize('NFKC'), Buffer.from(salt, 'base64url'), 32, options, (error, key) =>
      error === null ? resolve(key) : reject(error),
    )
  })
}

/** Makes a home's keys. For a did:key, `oneKey` makes the three the same. */
export async function createKeys(
  home: Home,
  given: string | undefined,
  oneKey: boolean,
  random: Random,
): Promise<Keys> {
  const secretId = given === undefined ? randomHex(random, 16) : undefined
  const passphrase = given ?? randomHex(random, 32)
  if (secretId !== undefined) saveSecret(secretId, passphrase)
  const cost = { salt: toBase64url(random(16)), ...(given === undefined ? SECRET_COST : PASSPHRASE_COST) }
  const key = await deriveKey(passphrase, cost)
  const root = random(32)
  const seal = (role: KeyRole): z.output<typeof SealedKey> => {
    const seed = oneKey || role === 'root' ? root : random(32)
    const publicKey = toMultikey(ed25519.keyPair(seed).publicKey)
    const nonce = random(12)
    const cipher = createCipheriv(CIPHER, key, nonce).setAAD(Buffer.from(`${role} ${publicKey}`))
    const sealed = Buffer.concat([cipher.update(seed), cipher.final(), cipher.getAuthTag()])
    return { publicKey, nonce: toBase64url(nonce), sealed: toBase64url(sealed) }
  }
  const keys = { root: seal('root'), signing: seal('signing'), libp2p: seal('libp2p') }
  const file: KeyFile = { version: 1, secretId, scrypt: cost, keys }
  writePrivateFile(home.keys, `${JSON.stringify(file, null, 2)}\n`)
  return unlock(file, key)
}

function saveSecret(id: string, secret: string): void {
  try {
    mkdirSync(secretsFolder(), { recursive: true, mode: 0o700 })
    writePrivateFile(secretPathOf(id) as string, `${secret}\n`)
  } catch (error) {
    throw new Refusal('unavailable', `cannot keep the secret that protects the keys: ${messageOf(error)}`, {
      hint: 'Set ANP_NODE_PASSPHRASE or ANP_NODE_PASSPHRASE_FILE instead.',
    })
  }
}

export async function openKeys(home: Home, given: string | undefined): Promise<Keys> {
  const file = readKeyFile(home)
  const secretPath = secretPathOf(file.secretId)
  if (given === undefined && secretPath === undefined) {
    throw new Refusal(
      'wrong_passphrase',
      `the keys in ${home.path} are under a passphrase, and none is set`,
      {
        hint: 'Set ANP_NODE_PASSPHRASE, or ANP_NODE_PASSPHRASE_FILE to a file that holds it.',
      },
    )
  }
  if (given === undefined && !existsSync(secretPath as string)) {
    throw new Refusal(
      'wrong_passphrase',
      `the secret that opens the keys in ${home.path} is not at ${secretPath}`,
      {
        hint: 'Copy it from the account that made this home, or point ANP_NODE_PASSPHRASE_FILE at it.',
      },
    )
  }
  const keys = unlock(file, await deriveKey(given ?? readTextFile(secretPath as string).trim(), file.scrypt))
  try {
    keys.seed('signing')
  } catch {
    throw new Refusal('wrong_passphrase', `the passphrase does not open the keys in ${home.path}`, {
      hint:
        secretPath === undefined
          ? 'Set ANP_NODE_PASSPHRASE, or its _FILE, to the one that this home was made with.'
          : `This home was made without one. Unset ANP_NODE_PASSPHRASE to use the secret at ${secretPath}.`,
    })
  }
  return keys
}

function readKeyFile(home: Home): KeyFile {
  const text = readTextFile(home.keys)
  try {
    return readShape(KeyFile, parseJson(text), 'it')
  } catch (error) {
    throw new Refusal('invalid_input', `${home.keys} cannot be read: ${messageOf(error)}`, {
      hint: 'Restore it from a copy, or run the newer anp-node that wrote it.',
    })
  }
}

function unlock({ keys, secretId }: KeyFile, key: Buffer): Keys {
  return {
    public: { root: keys.root.publicKey, signing: keys.signing.publicKey, libp2p: keys.libp2p.publicKey },
    secretPath: secretPathOf(secretId),
    seed(role) {
      const { publicKey, nonce, sealed } = keys[role]
      const bytes = Buffer.from(sealed, 'base64url')
      const decipher = createDecipheriv(CIPHER, key, Buffer.from(nonce, 'base64url'), {
        authTagLength: TAG_BYTES,
      })
      decipher.setAAD(Buffer.from(`${role} ${publicKey}`)).setAuthTag(bytes.subarray(-TAG_BYTES))
      return Buffer.concat([decipher.update(bytes.subarray(0, -TAG_BYTES)), decipher.final()])
    },
  }
}
