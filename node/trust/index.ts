import type { Core } from '../core/core.ts'
import type { Identity } from '../identity/index.ts'
import { Admission } from './admission.ts'
import { Allowances } from './allowances.ts'
import { Issuer } from './issuer.ts'
import { refresh } from './methods/refresh.ts'
import { allowOperations } from './operations/allow.ts'
import { heldOperations } from './operations/held.ts'
import { issuedOperations } from './operations/issued.ts'
import { listOperations } from './operations/list.ts'
import { setOperations } from './operations/sets.ts'
import { verifyOperations } from './operations/verify.ts'
import { OwnLists } from './own-lists.ts'
import { Presenter } from './presenter.ts'
import { Sets } from './sets.ts'
import { StatusCache } from './status-cache.ts'
import type { Trust } from './trust.ts'
import { Verifier } from './verifier.ts'
import { Wallet } from './wallet.ts'

export { factsOf, type Proof } from './admission.ts'
export { type Allowance, nameOfAllowance } from './allowances.ts'
export { STATUS_PATH } from './own-lists.ts'
export { examineShown, ShownView } from './shown.ts'
export type { Trust } from './trust.ts'

export const trustOperations = {
  ...issuedOperations,
  ...heldOperations,
  ...listOperations,
  ...verifyOperations,
  ...setOperations,
  ...allowOperations,
}

export async function addTrust(core: Core, identity: Identity): Promise<Trust> {
  const { peers, steward } = identity
  const trust = { core, peers, sets: new Sets(core, peers), lists: new OwnLists(core) } as Trust
  trust.announce = () => identity.announce()
  trust.issuer = new Issuer(trust)
  trust.statuses = new StatusCache(trust)
  trust.verifier = new Verifier(trust)
  trust.admission = new Admission(trust)
  trust.wallet = new Wallet(trust)
  trust.presenter = new Presenter(trust)
  trust.allowances = new Allowances(trust)
  await trust.allowances.table.load(core.store)
  await trust.sets.table.load(core.store)
  await trust.lists.table.load(core.store)
  await trust.wallet.load()

  core.gate.add(refresh, trust)
  core.api.add(trustOperations, trust)
  core.pages.push(({ path }) => trust.lists.pageAt(path))
  core.acquaintances.push((did) =>
    trust.admission.hasAdmitted(did) || trust.sets.has(did) || trust.wallet.isFrom(did)
      ? 'grouped'
      : undefined,
  )
  peers.readCredentialRule = (who, principal) => trust.sets.readRule(who, principal)
  identity.ask = async (outgoing) => (await trust.presenter.call(outgoing)).result
  steward.contacts.push(() => trust.issuer.holders())
  return trust
}
