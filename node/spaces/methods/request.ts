import type { Json, JsonObject } from '../../../did/json.ts'
import { Refusal } from '../../../did/refusal.ts'
import { isCredentialRule } from '../../../protocol/credential-rule.ts'
import { inOrder, requestId, type Wish } from '../../../protocol/spaces/grant.ts'
import { coversSpace } from '../../../protocol/spaces/name.ts'
import { RequestBody, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { defineMethod } from '../../core/gate/method.ts'
import type { Work } from '../../core/work.ts'
import type { Allowance } from '../../trust/index.ts'
import { type GrantRow, shownKey } from '../grants/book.ts'
import { give } from '../grants/give.ts'
import { distrustKey } from '../grants/requests.ts'
import { spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { isWrittenHere, readState } from '../standing.ts'

/** A rule answers it, or it waits for the operator. It waits just the same if there is no such space. */
export const request = defineMethod({
  name: 'anpnode.space.request',
  profile: SPACE_PROFILE,
  input: RequestBody,
  // Its id follows from what it asks, so a repeat finds the first.
  changesState: false,
  async handle({ caller: { did: peer }, known, input }, work, spaces: Spaces): Promise<JsonObject> {
    const { core, trust, requests, grants } = spaces
    const { name, purpose, seconds, credentials: shown } = input
    const wish: Wish = { name, actions: inOrder(input.actions), purpose, seconds }
    const id = requestId(peer, core.self.did, wish)
    const granted = ({ grant }: GrantRow): JsonObject => ({
      request: id,
      state: 'granted',
      grant: grant as JsonObject,
    })
    // Once half of its life is over, asking again is how a short grant is renewed.
    const earlier = grants.with(peer, 'given').find(({ grant, ended }) => {
      const halfwayMs = (Date.parse(grant.issuedAt) + Date.parse(grant.expiresAt)) / 2
      return grant.request === id && ended === undefined && work.now < halfwayMs
    })
    if (earlier !== undefined && !spaces.peers.isBlocked(peer)) return granted(earlier)
    const proof = await trust.allowances.admit('requests', peer, shown)
    const waiting = await requests.read(work, id)
    if (waiting?.state === 'denied') return { request: id, state: 'denied' }

    const answering = await findRule(spaces, work, peer, wish, shown)
    if (answering?.grants !== undefined) {
      const { rule } = answering
      const limits = [answering.grants.forMs, core.settings.limits.grantLifetime]
      const terms = {
        audience: peer,
        actions: wish.actions,
        forMs: Math.min(...limits, (seconds ?? Number.POSITIVE_INFINITY) * 1000),
        purpose,
        // What got it the grant must go on being true.
        require: /^(credential|domain):/.test(rule) ? [rule] : undefined,
        request: id,
      }
      if (waiting !== undefined) requests.drop(work, id)
      return granted(await give(spaces, spaceNamed(name), terms, { by: rule, shown }))
    }
    if (waiting === undefined) {
      requests.checkRoom(peer, known)
      requests.save(work, {
        id,
        role: 'given',
        peer,
        wish,
        state: 'requested',
        rule: proof?.rule,
        at: work.now,
      })
      work.audit('grant.requested', {
        request: id,
        peer,
        space: name,
        actions: wish.actions,
        rule: proof?.rule,
      })
      work.event('grant.requested', { grant: id, space: name, peer })
    }
    if (shown !== undefined) work.put(shownKey(id), shown)
    // Of every rule, whichever space it is for.
    const asks = trust.admission.asksOf(trust.allowances.of('requests').map(({ rule }) => rule))
    return { request: id, state: 'requested', x_required: asks as Json }
  },
})

/** The rule that grants all of the wish at once. */
async function findRule(
  { core, trust, peers }: Spaces,
  work: Work,
  peer: string,
  { name, actions }: Wish,
  shown: Json[] | undefined,
): Promise<Allowance | undefined> {
  const space = spaceNamed(name)
  if (!isWrittenHere(core, await readState(core.store, space))) return undefined
  for (const did of core.lineage.namesOf(peer))
    if ((await work.getText(distrustKey(space, did))) !== undefined) return undefined
  for (const allowance of trust.allowances.of('requests')) {
    const { rule, grants } = allowance
    if (!grants || !coversSpace(grants.space, name) || actions.some((one) => !grants.actions.includes(one)))
      continue
    if (peers.covers(rule, peer)) return allowance
    if (!isCredentialRule(rule) || shown === undefined) continue
    try {
      await trust.admission.admit([rule], peer, shown, 'this request')
      return allowance
    } catch (error) {
      // Any refusal here would be given only for a space that exists.
      if (!(error instanceof Refusal)) throw error
    }
  }
  return undefined
}
