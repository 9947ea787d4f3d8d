import type { Home } from '../../../config/home.ts'
import type { Settings } from '../../../config/settings.ts'
import { ed25519 } from '../../../did/ed25519.ts'
import { fromMultibase } from '../../../did/encoding.ts'
import { toMultikey } from '../../../did/public-key.ts'
import { Refusal } from '../../../did/refusal.ts'
import { type Signer, seedSigner } from '../../../did/signer.ts'
import { timestamp } from '../../../did/time.ts'
import type { Store } from '../../core/store/store.ts'
import type { Random } from '../../core/world.ts'
import { type ExternalKey, findExternalKey, openExternalKey } from '../signers/index.ts'
import {
  createLock,
  KeyFile,
  type KeyRole,
  OFFLINE,
  openLock,
  parseKeyFile,
  type RootFile,
  type SealedKey,
  seal,
  secretPathOf,
  unreadable,
  unseal,
} from './key-file.ts'
import { type KeyPlace, keyPlaceOf } from './key-place.ts'

/** The keys that can be replaced, as Multikeys. */
export type KeyPair = { root: string; signing: string }
export type Rotatable = keyof KeyPair

const ROTATABLE = ['root', 'signing'] as const

export interface KeyringOptions {
  home: Home
  passphrase: string | undefined
  /** Where signers find their PIN or token. */
  env: NodeJS.ProcessEnv
  random: Random
  /** One that replicas share holds the key file, in place of the home. */
  store?: Store | undefined
}

/** A new key in the file, or the one that a signer holds at `uri`. */
async function obtain(
  key: Buffer,
  { env, random }: KeyringOptions,
  role: KeyRole,
  uri?: string,
  seed?: Uint8Array,
): Promise<SealedKey> {
  if (uri === undefined) {
    seed ??= random(32)
    return seal(key, random, role, { publicKey: toMultikey(ed25519.keyPair(seed).publicKey) }, seed)
  }
  const found = await findExternalKey(uri, env)
  await found.close()
  return seal(key, random, role, { publicKey: toMultikey(found.publicKey), place: uri })
}

type Entry = SealedKey & { role: KeyRole; isStaged?: true }

function entriesOf({ keys, next = {}, retired = [] }: KeyFile): Entry[] {
  return [
    ...([...ROTATABLE, 'libp2p'] as const).map((role) => ({ role, ...keys[role] })),
    ...ROTATABLE.flatMap((role) => (next[role] ? [{ role, isStaged: true as const, ...next[role] }] : [])),
    ...retired.toReversed(),
  ]
}

/** A home's keys, wherever their secrets are. The store says which are in use. */
export class Keyring {
  readonly #options: KeyringOptions
  readonly #key: Buffer
  readonly #external = new Map<string, ExternalKey>()
  readonly place: KeyPlace
  #file: KeyFile
  /** The file as it is stored. */
  #text: string | undefined

  private constructor(options: KeyringOptions, key: Buffer, file: KeyFile) {
    this.#options = options
    this.#key = key
    this.#file = file
    this.place = keyPlaceOf(options.home, options.store)
    this.place.watch((text) => {
      try {
        this.#adopt(text)
      } catch {
        // Whoever altered it in the store must not bring this replica down, nor choose its keys.
      }
    })
  }

  static async create(options: KeyringOptions, { didMethod, keys: wanted }: Settings): Promise<Keyring> {
    const { lock, key } = await createLock(options.passphrase, options.random)
    // A did:key spells one key, so that one has all three roles.
    const seed = didMethod === 'key' ? options.random(32) : undefined
    const keys = {
      root: await obtain(key, options, 'root', wanted.rootSigner, seed),
      signing: await obtain(key, options, 'signing', wanted.signer, seed),
      libp2p: await obtain(key, options, 'libp2p', undefined, seed),
    }
    if (seed === undefined) checkApart(keys.root, keys.signing)
    const keyring = new Keyring(options, key, { ...lock, keys })
    await keyring.#save({})
    return keyring
  }

  static async open(options: KeyringOptions): Promise<Keyring> {
    const place = keyPlaceOf(options.home, options.store)
    const file = parseKeyFile(KeyFile, (await place.read()) ?? '', place.name)
    const key = await openLock(file, ['libp2p', file.keys.libp2p], options.passphrase, place.holder)
    const keyring = new Keyring(options, key, file)
    // Read again, since opening the lock takes a while.
    keyring.#adopt((await place.read()) ?? '')
    return keyring
  }

  #adopt(text: string): void {
    const file = parseKeyFile(KeyFile, text, this.place.name)
    const { retired = [] } = file
    // A seal covers an entry and not its place, so a retired key could be swapped with the one in use.
    const isMisplaced = (entry: SealedKey): boolean =>
      retired.some((one) => one === entry) !== (entry.retiredAt !== undefined)
    const altered = entriesOf(file).find(
      (entry) => isMisplaced(entry) || unseal(this.#key, entry.role, entry) === undefined,
    )
    if (altered !== undefined) throw unreadable(this.place.name, `its ${altered.role} key has been altered`)
    this.#file = file
    this.#text = text
  }

  /** Where the generated secret is. There is none under a passphrase. */
  get secretPath(): string | undefined {
    return secretPathOf(this.#file)
  }

  get hasDeviceKey(): boolean {
    return this.all().some(({ place = OFFLINE }) => place !== OFFLINE)
  }

  get current(): KeyFile['keys'] {
    return this.#file.keys
  }

  /** The keys in use, then those that are staged, then the retired ones, latest first. */
  all(): Entry[] {
    return entriesOf(this.#file)
  }

  /** Whether each of the two is in use or staged. */
  holds(wanted: KeyPair): boolean {
    return ROTATABLE.every((role) => this.#find(role, wanted[role]) !== undefined)
  }

  /** There is none for a key that is offline, retired or not here at all. */
  signer(role: KeyRole, publicKey: string, keyId: string): Signer | undefined {
    const entry = this.#find(role, publicKey)
    if (entry === undefined || entry.place === OFFLINE) return undefined
    if (entry.place === undefined) return seedSigner(unseal(this.#key, role, entry) as Uint8Array, keyId)
    const bytes = (fromMultibase(publicKey) as Uint8Array).subarray(2)
    const external = this.#external.get(publicKey) ?? openExternalKey(entry.place, this.#options.env, bytes)
    this.#external.set(publicKey, external)
    return { keyId, sign: (message) => external.sign(message) }
  }

  /** Writes new keys beside the current ones, in place of any staged before. A role without a URI gets a local key. */
  async stage(wanted: { [Role in Rotatable]?: { uri: string | undefined } }): Promise<KeyPair> {
    const next: NonNullable<KeyFile['next']> = {}
    for (const role of ROTATABLE) {
      if (wanted[role] === undefined) continue
      const entry = await obtain(this.#key, this.#options, role, wanted[role].uri)
      if (this.all().some(({ publicKey, isStaged }) => !isStaged && publicKey === entry.publicKey)) {
        throw new Refusal('conflict', `the key at ${entry.place} is one that this node has, or has had`, {
          hint: `${entry.place?.startsWith('vault:') ? 'First run: vault write -f MOUNT/keys/KEY/rotate. Or make' : 'Make'} a new key in the device, and name it with --${role === 'root' ? 'root-' : ''}signer. "local" keeps a new one in the home.`,
        })
      }
      next[role] = entry
    }
    const { root, signing } = { ...this.#file.keys, ...next }
    checkApart(root, signing)
    await this.#save({ next })
    return { root: root.publicKey, signing: signing.publicKey }
  }

  /** Erases staged keys, for which no change is waiting any longer. */
  async unstage(): Promise<void> {
    if (this.all().some(({ isStaged }) => isStaged)) await this.#save({ next: {} })
  }

  /** Puts staged keys to use once the store names them, and erases the secrets of those that they replace. */
  async settle(inUse: KeyPair, nowMs: number): Promise<void> {
    for (const role of ROTATABLE) {
      const { keys, next: { [role]: staged, ...next } = {}, retired = [] } = this.#file
      if (staged?.publicKey !== inUse[role]) continue
      const { publicKey, place } = keys[role]
      const old = seal(this.#key, this.#options.random, role, {
        publicKey,
        place,
        retiredAt: timestamp(nowMs),
      })
      await this.#save({ keys: { ...keys, [role]: staged }, next, retired: [...retired, { role, ...old }] })
      await this.#external.get(publicKey)?.close()
      this.#external.delete(publicKey)
    }
  }

  /** Follows a setting that names a key's signer, which may have a new address but must hold the same key. */
  async relocate(role: Rotatable, uri: string | undefined): Promise<void> {
    if (uri === undefined || this.all().some(({ place }) => place === uri)) return
    const entry = await obtain(this.#key, this.#options, role, uri)
    if (entry.publicKey === this.#file.keys[role].publicKey) {
      return this.#save({ keys: { ...this.#file.keys, [role]: entry } })
    }
    const flag = role === 'root' ? '--root --root-signer' : '--signer'
    throw new Refusal('conflict', `the key at ${uri} is not this node's ${role} key`, {
      hint: `Start without that setting, then change to the key with "anp-node key rotate ${flag} URI".`,
    })
  }

  exportRoot(): RootFile {
    const { version, secretId, scrypt, keys } = this.#file
    return { type: 'RootKey', version, secretId, scrypt, root: keys.root }
  }

  async dropRoot(): Promise<void> {
    const { keys } = this.#file
    const root = seal(this.#key, this.#options.random, 'root', {
      publicKey: keys.root.publicKey,
      place: OFFLINE,
    })
    await this.#save({ keys: { ...keys, root } })
  }

  async close(): Promise<void> {
    await Promise.all([...this.#external.values()].map((key) => key.close()))
  }

  #find(role: KeyRole, publicKey: string): SealedKey | undefined {
    const staged = role === 'libp2p' ? undefined : this.#file.next?.[role]
    return [this.#file.keys[role], staged].find((one) => one?.publicKey === publicKey)
  }

  async #save(changes: Partial<KeyFile>): Promise<void> {
    const file = { ...this.#file, ...changes }
    const text = `${JSON.stringify(file, null, 2)}\n`
    await this.place.write(text, this.#text)
    this.#file = file
    this.#text = text
  }
}

function checkApart(root: SealedKey, signing: SealedKey): void {
  if (root.publicKey !== signing.publicKey) return
  throw new Refusal(
    'invalid_input',
    'the root and the signing key are one key, which could then never be rotated',
    {
      hint: 'Make two keys in the device.',
    },
  )
}
