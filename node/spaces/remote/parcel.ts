import { formatSize } from '../../../config/units.ts'
import { canonicalize } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Grant } from '../../../protocol/spaces/grant.ts'
import { readable } from '../../../protocol/spaces/record.ts'
import { findSecret } from '../../../protocol/spaces/screen/index.ts'
import { SPACE_RESERVE_BYTES } from '../../../protocol/spaces/wire.ts'
import type { Draft, Step } from '../draft.ts'
import { checkLimits, checkNames } from '../policy.ts'
import type { Spaces } from '../spaces.ts'

export interface Parcel extends Draft {
  /** Its puts hold Automerge changes, to be merged. */
  merges?: boolean
  grants?: Grant[]
}

/** What must not leave this node, or could never arrive. */
export function checkParcel({ core }: Spaces, id: string | undefined, parcel: Parcel): void {
  checkLimits(core, parcel)
  checkNames(id, parcel)
  parcel.steps.forEach(checkLeaving)
  const { envelope } = core.settings.limits
  // Each operation travels twice, once with its digest and once with its content and salt.
  if (
    Buffer.byteLength(canonicalize(parcel.steps)) + 400 * parcel.steps.length >
    envelope - SPACE_RESERVE_BYTES
  ) {
    throw new Refusal(
      'too_large',
      `a proposal to a peer must fit in ${formatSize(envelope)} (limits.envelope)`,
      {
        hint: 'Split it.',
      },
    )
  }
}

export function checkLeaving(step: Step): void {
  if (step.op !== 'put') return
  const secret = findSecret({ key: step.key, ...readable(step.content) })
  if (secret !== undefined) {
    throw new Refusal(
      'secret_detected',
      `the record holds what looks like ${secret.kind}, at ${secret.path}`,
      {
        hint: 'Nothing of it was stored or sent. Send the name or place of the secret instead.',
      },
    )
  }
  if (step.content.consent === 'withdrawn')
    throw new Refusal('forbidden', `the consent of ${step.key} is withdrawn, so it does not leave this node`)
}
