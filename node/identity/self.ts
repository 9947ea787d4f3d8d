import { ConfigError } from '../../config/error.ts'
import type { Settings } from '../../config/settings.ts'
import { hostedDid } from '../../did/did.ts'
import { digestOf } from '../../did/digest.ts'
import { DidDocument, keyDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { readPublicKey } from '../../did/public-key.ts'
import { seedSigner } from '../../did/signer.ts'
import { SECURITY_PROFILE } from '../../protocol/envelope.ts'
import { CORE_PROFILE, DISCOVERY_PROFILE, NEGOTIATION_PROFILE } from '../../protocol/negotiation.ts'
import { TASK_PROFILE } from '../../protocol/task.ts'
import type { Self, World } from '../core/core.ts'
import { MESSAGES_PATH } from '../core/public-app.ts'
import { type Reader, readJson } from '../core/store/store.ts'
import { MESSAGE_SERVICE } from '../core/transport.ts'
import { createTransact } from '../core/work.ts'
import type { Keys } from './keys.ts'

export const DESCRIPTION_PATH = '/ad.json'
export const DESCRIPTION_SERVICE = 'AgentDescription'

const CURRENT = 'identity/current'
/** Every document that this node has published, since what it signed in the past is checked against them. */
const HISTORY_PREFIX = 'identity/history/'

interface Published {
  did: string
  url?: string | undefined
  /** The digest of the unsigned document and its proof form. A new one is signed only when this changes. */
  source: string
  document: JsonObject
}

export function readPublished(store: Reader): Promise<Published | undefined> {
  return readJson<Published>(store, CURRENT)
}

const fingerprintOf = (multikey: string): string =>
  readPublicKey({ type: 'Multikey', publicKeyMultibase: multikey }).fingerprint

function didOf({ didMethod }: Settings, url: string | undefined, keys: Keys): string {
  if (didMethod === 'key' || url === undefined) return `did:key:${keys.public.root}`
  return hostedDid(didMethod, url, fingerprintOf(keys.public.root))
}

// A key's id comes from the key, so that no id ever stands for two.
function signingKeyId(did: string, keys: Keys): string {
  if (did.startsWith('did:key:')) return `${did}#${keys.public.root}`
  return `${did}#key-${fingerprintOf(keys.public.signing).slice(0, 12)}`
}

function draftDocument(did: string, url: string, keys: Keys): JsonObject {
  const methods = [
    {
      id: signingKeyId(did, keys),
      type: 'Multikey',
      controller: did,
      publicKeyMultibase: keys.public.signing,
    },
    { id: `${did}#root`, type: 'Multikey', controller: did, publicKeyMultibase: keys.public.root },
  ]
  // ANP wants the fingerprinted key in both lists, though it signs only this document.
  const ids = methods.map(({ id }) => id)
  return {
    '@context': [
      'https://www.w3.org/ns/did/v1',
      'https://w3id.org/security/data-integrity/v2',
      'https://w3id.org/security/multikey/v1',
    ],
    id: did,
    verificationMethod: methods,
    authentication: ids,
    assertionMethod: ids,
    service: [
      { id: `${did}#ad`, type: DESCRIPTION_SERVICE, serviceEndpoint: url + DESCRIPTION_PATH },
      {
        id: `${did}#messages`,
        type: MESSAGE_SERVICE,
        serviceEndpoint: url + MESSAGES_PATH,
        serviceDid: did,
        profiles: [CORE_PROFILE, NEGOTIATION_PROFILE, DISCOVERY_PROFILE, TASK_PROFILE],
        securityProfiles: [SECURITY_PROFILE],
      },
    ],
  }
}

/** The node's identity, with its document signed and stored if it is new. */
export async function openSelf(
  { store, settings, clock }: Pick<World, 'store' | 'settings' | 'clock'>,
  url: string | undefined,
  keys: Keys,
): Promise<Self> {
  const did = didOf(settings, url, keys)
  const before = await readPublished(store)
  if (before !== undefined && before.did !== did) {
    throw new ConfigError(
      'invalid_setting',
      `this home is ${before.did}, but these settings and keys would make it ${did}`,
      `A DID holds its address and method, and peers know the old one. Keep ${before.url ?? 'the did:key'}, or start a new node with another --home.`,
    )
  }
  const draft = url === undefined ? keyDocument(did) : draftDocument(did, url, keys)
  const source = digestOf([draft, settings.documentProof])
  let document = before?.document ?? draft
  if (before?.source !== source) {
    // Peers refuse a document older than one that they have seen, so a clock set back must not date it.
    const at = Math.max(
      clock.now(),
      ((before && new DidDocument(did, before.document).signedAtMs) ?? 0) + 1000,
    )
    const root = seedSigner(keys.seed('root'), `${did}#root`)
    document = url === undefined ? draft : await addProof(draft, root, at, settings.documentProof)
    await createTransact(
      store,
      clock,
    )((work) => {
      work.put(CURRENT, { did, url, source, document } satisfies Published)
      work.put(HISTORY_PREFIX + digestOf(document), document)
      work.audit('identity.published', { did, document: digestOf(document) })
    })
  }
  const checked = new DidDocument(did, document)
  return {
    did,
    url,
    rootKey: `did:key:${keys.public.root}`,
    document: checked,
    signer: seedSigner(keys.seed('signing'), signingKeyId(did, keys)),
    verifyPast: async (signed, what) => checked.verify(signed, what),
  }
}
