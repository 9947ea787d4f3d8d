import { readStatusList, verifyCredentialSignature } from '../../did/credential/index.ts'
import type { JsonObject } from '../../did/json.ts'
import { messageOf, quote, Refusal } from '../../did/refusal.ts'
import { parseTime } from '../../did/time.ts'
import type { Core } from '../core/core.ts'
import { DESCRIPTION_PATH } from '../identity/index.ts'
import { STATUS_PATH } from '../trust/index.ts'
import { type Chain, isEnded, liesAt } from './claim.ts'

function checkDescription({ settings }: Core, { head }: Chain, content: JsonObject): number {
  if (content.type !== 'AgentDescription' || content.did !== head.did)
    throw new Refusal('invalid_input', `it is not a description of ${head.did}`)
  if (Buffer.byteLength(JSON.stringify(content)) > settings.limits.description)
    throw new Refusal('too_large', 'it is too large (limits.description)')
  head.verify(content, 'it')
  return parseTime((content.proof as JsonObject).created) as number
}

async function checkList({ url, head }: Chain, path: string, content: JsonObject): Promise<number> {
  const { credential, datedMs } = readStatusList(JSON.stringify(content), url + path)
  if (credential.issuer !== head.did) throw new Refusal('invalid_input', `it is not issued by ${head.did}`)
  await verifyCredentialSignature(credential, head)
  return datedMs
}

/** Refuses all but the tenant's own signed description and status lists. Returns the page's date. */
export async function checkPage(
  core: Core,
  chain: Chain,
  path: string,
  content: JsonObject,
): Promise<number> {
  try {
    const isList = STATUS_PATH.test(path) && liesAt(chain.head.did, chain.url)
    if (isEnded(chain.head) || !(isList || path === DESCRIPTION_PATH))
      throw new Refusal('invalid_input', 'a hub serves nothing there')
    const datedMs = isList ? await checkList(chain, path, content) : checkDescription(core, chain, content)
    if (datedMs > core.clock.now() + core.settings.limits.clockAhead)
      throw new Refusal('clock_skew', 'it is dated in the future; check both clocks')
    return datedMs
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    const isKept = ['bad_signature', 'too_large', 'clock_skew'].includes(error.code)
    const message = `${quote(path)} cannot be published: ${messageOf(error)}`
    throw new Refusal(isKept ? error.code : 'invalid_input', message)
  }
}
