import { ConfigError } from '../../config/error.ts'
import { digestOf } from '../../did/digest.ts'
import { DidDocument, keyDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import { peerIdOf } from '../../did/peer-id.ts'
import { verifyProof } from '../../did/proof.ts'
import type { PublicKey } from '../../did/public-key.ts'
import { messageOf, quote, Refusal } from '../../did/refusal.ts'
import type { Signer } from '../../did/signer.ts'
import { placeAt } from '../../protocol/hub.ts'
import type { Self, World } from '../core/core.ts'
import { createTransact } from '../core/work.ts'
import { afterChange, planChange, signWith, sourceOf, unsignedParts } from './change.ts'
import type { Keyring } from './keys/keyring.ts'
import { didAt, keysOf, readMultikey, signingKeyId } from './own-document.ts'
import { CURRENT, outlineOf, type Published, putPublished, readPublished } from './published.ts'

/** The node's identity. It follows the store, so all its members change in the commit that changes them. */
export class Own implements Self {
  did = ''
  url: string | undefined
  formerUrls: string[] = []
  rootKey = ''
  document!: DidDocument
  signer!: Signer
  isDeactivated = false
  published!: Published
  readonly keyring: Keyring
  readonly #pastKeys = new Map<string, PublicKey>()

  constructor(keyring: Keyring, published: Published) {
    this.keyring = keyring
    this.adopt(published)
  }

  adopt(published: Published): void {
    const { did, url, document, former = [], last } = published
    const { root, signing } = keysOf(document)
    const keyId = signingKeyId(did, signing)
    if (this.signer?.keyId !== keyId) this.signer = this.keyring.signer('signing', signing, keyId) as Signer
    this.published = published
    this.did = did
    this.url = url
    this.formerUrls = former.map((one) => one.url)
    this.rootKey = `did:key:${root}`
    this.document = new DidDocument(did, document)
    this.isDeactivated = last !== undefined
  }

  // By the keyring, not the stored documents: whoever can edit the store could add a document to it.
  async verifyPast(signed: JsonObject, what: string): Promise<void> {
    try {
      verifyProof(signed, (keyId) => this.#pastKeys.get(keyId) ?? this.#findPastKey(keyId))
    } catch (error) {
      throw new Refusal('bad_signature', `${what} is not signed by ${this.did}: ${messageOf(error)}`)
    }
  }

  #findPastKey(keyId: string): PublicKey {
    const dids = [this.did, ...(this.published.former ?? []).map(({ did }) => did)]
    const entry = this.keyring
      .all()
      .find(
        ({ role, publicKey }) =>
          role === 'signing' && dids.some((did) => signingKeyId(did, publicKey) === keyId),
      )
    if (entry === undefined)
      throw new Refusal('bad_signature', `${quote(keyId, 200)} was never its signing key`)
    const key = readMultikey(entry.publicKey)
    this.#pastKeys.set(keyId, key)
    return key
  }
}

type Opening = Pick<World, 'store' | 'settings' | 'clock'> & {
  /** Those that the document lists for libp2p. */
  multiaddrs?: string[]
}

/** The node's identity, with its document signed and stored if it is new. */
export async function openSelf(world: Opening, url: string | undefined, keyring: Keyring): Promise<Own> {
  const { store, settings, clock } = world
  const before = await readPublished(store)
  if (before !== undefined) await keyring.settle(keysOf(before.document), clock.now())
  await keyring.relocate('root', settings.keys.rootSigner)
  await keyring.relocate('signing', settings.keys.signer)
  // An older key file must not bring back a key that was retired, perhaps because it was stolen.
  const lost =
    before &&
    Object.values(keysOf(before.document)).find(
      (key) => key !== undefined && !keyring.all().some(({ publicKey }) => publicKey === key),
    )
  if (lost !== undefined) {
    const message = `this home's document lists the key ${lost}, which ${keyring.place.name} does not hold`
    throw new ConfigError(
      'not_found',
      message,
      'Put back the copy of that file from after the last rotation.',
    )
  }
  const published = (await republish(world, before, url, keyring)) ?? (before as Published)
  if (published !== before) await createTransact(store, clock)((work) => putPublished(work, published))
  // Another replica may have changed it meanwhile.
  const own = new Own(keyring, (await readPublished(store)) as Published)
  store.watch(CURRENT, (_key, text) => text !== undefined && own.adopt(JSON.parse(text) as Published))
  return own
}

/** What these settings and keys would publish, unless that stands already or cannot be signed just now. */
async function republish(
  { settings, clock, multiaddrs = [] }: Opening,
  before: Published | undefined,
  url: string | undefined,
  keyring: Keyring,
): Promise<Published | undefined> {
  const { didMethod, documentProof: form } = settings
  const keys = { root: keyring.current.root.publicKey, signing: keyring.current.signing.publicKey }
  const did =
    didMethod === 'key' || url === undefined ? `did:key:${keys.root}` : didAt(didMethod, url, keys.root)
  if (before !== undefined && before.did !== did) {
    throw new ConfigError(
      'invalid_setting',
      `this home is ${before.did}, but these settings and keys would make it ${did}`,
      before.url === undefined
        ? 'A did:key has no address. Keep it, or start a new node with another --home.'
        : `A DID holds its address and method, and peers know the old one. Keep ${placeAt(before.url)?.hub ?? before.url}; once started, "anp-node move ${settings.via === undefined ? '--url URL' : `--via ${settings.via}`}" takes the peers along.`,
    )
  }
  if (url === undefined)
    return before ? undefined : { did, source: digestOf(did), document: keyDocument(did) }
  const { via: hub, handle } = settings
  const peerId = peerIdOf(keyring.current.libp2p.publicKey)
  const libp2p = multiaddrs.length > 0 || hub !== undefined ? { peerId, multiaddrs, hub } : undefined
  const outline = { predecessor: undefined, ...(before && outlineOf(before)), did, url, keys, libp2p, handle }
  if (before?.last !== undefined || before?.source === sourceOf(outline, form)) return undefined
  // With the root away, a document that has the right keys serves on, and the doctor says that it is behind.
  const canWait = before !== undefined && keysOf(before.document).signing === keys.signing
  // A store that is older than the keys may give grace to one that has since been dropped as stolen.
  if (!canWait) outline.retiring = undefined
  const nowMs = clock.now()
  const change = planChange(before, outline, { form, nowMs, graceMs: (before?.grace?.untilMs ?? 0) - nowMs })
  await signWith(keyring, change).catch((error: unknown) => {
    if (!canWait) throw error
  })
  if (unsignedParts(change).length === 0) return afterChange(before, change, nowMs)
  if (canWait) return undefined
  throw new ConfigError(
    'conflict',
    "this home's store is older than its keys, and the root is offline, so no document can be signed for them",
    'Put back the copy of the store from after the last rotation.',
  )
}
