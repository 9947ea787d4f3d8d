import { isDid } from '../../../did/did.ts'
import type { Change } from '../../../protocol/spaces/change.ts'
import type { Core } from '../../core/core.ts'
import type { Author } from '../draft.ts'

export const isOwn = ({ lineage, self }: Core, did: string): boolean => lineage.same(did, self.did)

/** Another node's tokens mean nothing here, so what they wrote is that node's. */
export const publicWriter = (writer: string, node: string): string => (isDid(writer) ? writer : node)

/** Whatever trust another node gave a revision, here it is a peer's, also after a handoff. */
export function authorHere(core: Core, { issuer, writer, trust }: Change): Author {
  return isOwn(core, issuer) ? { writer, trust } : { writer: publicWriter(writer, issuer), trust: 'peer' }
}
