import type { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { WireRefusal } from '../../../protocol/errors.ts'
import { readShape } from '../../../protocol/shape.ts'
import { SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import type { GrantRow } from '../grants/book.ts'
import { end } from '../grants/end.ts'
import type { Spaces } from '../spaces.ts'

/** Calls a method of the profile, showing the credentials that it asks for. */
export async function callPeer<Answer extends z.ZodType>(
  { trust }: Spaces,
  to: string,
  verb: string,
  body: object,
  shape: Answer,
): Promise<z.output<Answer>> {
  const method = `anpnode.space.${verb}`
  const { result } = await trust.presenter.call({
    to,
    method,
    profile: SPACE_PROFILE,
    body: body as JsonObject,
  })
  return readShape(shape, result, `the answer of ${to} to ${method}`, 'unsupported')
}

export const isEnd = (code: unknown): code is 'grant_revoked' | 'grant_expired' =>
  code === 'grant_revoked' || code === 'grant_expired'

export const saidByOwner = (words: string): string => `its owner says ${quote(words, 300)}`

/** Takes an owner's word that a grant has ended, or that its credential has. */
export async function noteEnd(
  spaces: Spaces,
  id: string,
  { code, message = String(code) }: { code?: unknown; message?: string | undefined },
): Promise<void> {
  if (code === 'credential_revoked') spaces.follower.doubt(id)
  if (!isEnd(code)) return
  const reason = saidByOwner(message)
  await spaces.core.transact((work) => end(spaces, work, id, { code, reason }))
}

/** Calls a grant's owner under it, and notes it if the owner says that it has ended. */
export async function callUnder<Answer extends z.ZodType>(
  spaces: Spaces,
  { id, grant }: GrantRow,
  verb: string,
  body: object,
  shape: Answer,
): Promise<z.output<Answer>> {
  const maxBytes = spaces.core.settings.limits.envelope
  try {
    return await callPeer(spaces, grant.owner, verb, { ...body, grant: id, max_bytes: maxBytes }, shape)
  } catch (error) {
    if (error instanceof WireRefusal) await noteEnd(spaces, id, error)
    throw error
  }
}

const SHARE_AGAIN =
  'Its owner can share the space again, or you can ask with "anp-node memory request PEER SPACE --purpose TEXT".'

/** What the holder of a grant can do about a refusal. A peer's own carries no hint. */
export function adviceOn(code: string | undefined): string | undefined {
  if (isEnd(code)) return SHARE_AGAIN
  if (code === 'forbidden') return `"anp-node grant list" shows what this node may do. ${SHARE_AGAIN}`
  if (code === 'credential_required') return 'Get it from its issuer, and run "anp-node credential add FILE".'
  if (code?.startsWith('credential_'))
    return '"anp-node credential list" shows how this node\'s credentials stand.'
  return undefined
}

export function advised(error: unknown): unknown {
  if (!(error instanceof Refusal) || error.hint !== undefined) return error
  return new Refusal(error.code, error.message, {
    hint: adviceOn(error.code),
    retryAfterMs: error.retryAfterMs,
  })
}
