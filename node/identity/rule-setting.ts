import { ConfigError } from '../../config/error.ts'
import { isDid } from '../../did/did.ts'
import { keyOfDid } from '../../did/document.ts'
import { quote } from '../../did/refusal.ts'
import { isCredentialRule, parseCredentialRule } from '../../protocol/credential-rule.ts'
import { readGroupRule } from '../../protocol/rules.ts'

/** Refuses a WHO in the settings that cannot be one. A word is a peer's name only where the node can have peers. */
export function checkRule(who: string, hasPeers: boolean, what: string, ownWord: string): void {
  if (who === ownWord || readGroupRule(who) !== undefined) return
  if (isCredentialRule(who)) parseCredentialRule(who)
  else if (who.startsWith('did:key:')) keyOfDid(who)
  else if (!(who.startsWith('did:') ? isDid(who) : (hasPeers && who !== '') || /[./]/.test(who))) {
    const hint = `Give a DID, a node's URL, domain:<host>, credential:<Type>@<issuer>, anyone or ${ownWord}.`
    throw new ConfigError('invalid_setting', `${quote(who)} does not say who may ${what}`, hint)
  }
}
