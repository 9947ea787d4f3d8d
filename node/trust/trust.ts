import type { Core } from '../core/core.ts'
import type { Identity, Peers } from '../identity/index.ts'
import type { Admission } from './admission.ts'
import type { Allowances } from './allowances.ts'
import type { Issuer } from './issuer.ts'
import type { OwnLists } from './own-lists.ts'
import type { Presenter } from './presenter.ts'
import type { Sets } from './sets.ts'
import type { StatusCache } from './status-cache.ts'
import type { Verifier } from './verifier.ts'
import type { Wallet } from './wallet.ts'

/** The parts of this feature, as each of them sees the others. */
export interface Trust {
  core: Core
  peers: Peers
  sets: Sets
  lists: OwnLists
  issuer: Issuer
  statuses: StatusCache
  verifier: Verifier
  admission: Admission
  wallet: Wallet
  presenter: Presenter
  allowances: Allowances
  announce: Identity['announce']
}
