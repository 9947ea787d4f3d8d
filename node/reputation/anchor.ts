import type { DidDocument } from '../../did/document.ts'
import { Refusal } from '../../did/refusal.ts'
import { readLastDocument } from '../../did/succession.ts'
import { findAnchor } from '../../protocol/anchor.ts'
import type { Checked, Signatory } from '../../protocol/rating.ts'
import type { Core } from '../core/core.ts'

/** Whether a carried document is its DID's own: it proves itself, or the domain shows the same root or key. */
export async function isAnchored(core: Core, { document, keyId }: Signatory): Promise<boolean> {
  if (document.selfCertified) return true
  const holds = async (): Promise<boolean> => {
    const served = await servedFor(core, document.did)
    const options = { pins: [], resolve: async () => served }
    return (await findAnchor(document, [[keyId, 'assertionMethod']], options)).anchor !== 'none'
  }
  if (await holds()) return true
  await core.documents.recheck(document.did)
  return holds()
}

/** The DID's present document, or its last one. */
async function servedFor({ self, documents, lineage }: Core, did: string): Promise<DidDocument> {
  const present = lineage.same(did, self.did) ? self.document : await documents.follow(did)
  const tie = lineage.tiesTo(present.did).find((one) => one.did === did)
  return tie === undefined ? present : readLastDocument(did, tie.document)
}

export async function checkRaterDocument(core: Core, { rater }: Checked): Promise<void> {
  if (await isAnchored(core, rater)) return
  throw new Refusal(
    'bad_signature',
    `${rater.document.did} does not vouch for the key that signed the rating`,
  )
}

/** Refuses a rating whose issuer is not the one whom the receipt names, or is its worker under another DID. */
export async function checkParties(core: Core, { rating, stub }: Checked): Promise<void> {
  const { lineage, documents } = core
  if (!lineage.same(rating.issuer, stub.requester)) await documents.follow(rating.issuer)
  if (!lineage.same(rating.issuer, stub.requester))
    throw new Refusal('bad_signature', `the receipt is that of ${stub.requester}, not of ${rating.issuer}`)
  if (lineage.same(rating.issuer, rating.worker))
    throw new Refusal('invalid_input', 'a worker cannot rate itself')
}
