import { type DidDocument, UnlistedKey } from '../document.ts'
import { Refusal } from '../refusal.ts'
import { verifyDataIntegrity } from './data-integrity.ts'
import { KINDS, type Kind, type Secured } from './format.ts'
import { readJws, verifyJws } from './jws.ts'
import { confirmJwtVc } from './jwt-vc.ts'
import { keyIdOf, open } from './open.ts'

/** Refuses `secured` unless `did` signed it with a key that `document` lists for its kind. */
export async function verifySignature(
  kind: Kind,
  { secured, did, name }: { secured: Secured; did: string; name: string },
  document: DidDocument,
): Promise<void> {
  const { purpose, signer } = KINDS[kind]
  try {
    if (document.did !== did) throw new Refusal('bad_signature', `it was checked against ${document.did}`)
    if (typeof secured !== 'string') return verifyDataIntegrity(secured, document, purpose)
    const opened = open(secured, kind)
    const key = verifyJws(readJws(secured), keyIdOf(opened, did), document, purpose)
    if (opened.format === 'jwt') await confirmJwtVc(kind, secured, did, key)
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    const message = `${name} is not signed by its ${signer} ${did}: ${error.message}`
    throw error instanceof UnlistedKey ? new UnlistedKey(message) : new Refusal('bad_signature', message)
  }
}
