import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { keyIdOf } from '../../../did/proof.ts'
import { LEDGER_PROFILE } from '../../../protocol/ledger.ts'
import { type ReceiptSubject, signReceipt } from '../../../protocol/receipt.ts'
import { Digest } from '../../../protocol/shape.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { entryWith, proofKey } from '../entries.ts'
import type { Ledger } from '../ledger.ts'

/** As with a task, its requester may always ask. The answer says whether anything was ever owed for it. */
export const receipt = defineMethod({
  name: 'anpnode.ledger.receipt',
  profile: LEDGER_PROFILE,
  input: z.object({ entry: Digest }),
  changesState: false,
  async handle({ caller, input: { entry: id } }, work, { core, tasks }: Ledger): Promise<JsonObject> {
    // Asked first: a task that ends between the two reads must not be missed by both.
    const isRunning = tasks.open
      .all()
      .some(({ requestDigest, peer }) => requestDigest === id && core.lineage.same(peer, caller.did))
    if (isRunning) return { state: 'running' }
    if ((await entryWith(core, work, id, caller.did, 'receivable')) === undefined) return { state: 'none' }
    const { receipt } = (await work.get(proofKey(id))) as { receipt: JsonObject }
    const { did, signer } = core.self
    if (keyIdOf(receipt) === signer.keyId) return { state: 'completed', receipt }
    const subject = receipt.credentialSubject as ReceiptSubject
    return { state: 'completed', receipt: await signReceipt(did, subject, signer, work.now) }
  },
})
