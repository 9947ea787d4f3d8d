import { MULTIADDR_FORM, readMultiaddr, writeMultiaddr } from '../../config/multiaddr.ts'
import { documentUrl, parseHostedDid } from '../../did/did.ts'
import { keyOfDid } from '../../did/document.ts'
import { codeOf, messageOf, quote, Refusal } from '../../did/refusal.ts'
import { isCredentialRule, parseCredentialRule } from '../../protocol/credential-rule.ts'
import { HANDLE_SCHEME, handleAt, readHandle } from '../../protocol/handle.ts'
import { isLink } from '../../protocol/invitation.ts'
import { ANYONE, coversPlace, matches, readGroupRule, TOKEN_RULE } from '../../protocol/rules.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import { memoize } from '../core/memo.ts'
import { Table } from '../core/store/table.ts'
import { isMultiaddr, Locator } from './locator.ts'

export interface SavedPeer {
  name: string
  did: string
  addedAt: string
}

/** A saved agent that runs no anp-node. It is known by the URL of its description or card. */
export interface BridgedPeer {
  name: string
  url: string
  protocol: 'anp' | 'a2a'
  token?: string | undefined
  addedAt: string
}

/** Whether an address is a place whose DID is still to be found: a URL, a handle's wba:// or a multiaddress. */
export const isUrl = (address: string): boolean => /^(?:http|wba:|\/)/.test(address)

/** Saved and blocked peers, and the reading of what people type for a peer or a rule. */
export class Peers {
  readonly saved = new Table<SavedPeer>('peer/')
  readonly bridged = new Table<BridgedPeer>('peer-bridged/')
  readonly blocked = new Table<{ rule: string; blockedAt: string }>('block/')
  readonly locator: Locator
  /** The feature that checks credentials sets this. */
  readCredentialRule: (who: string, principal: Principal) => Promise<string> = async (who) => who
  readonly #core: Core
  readonly #trusted = new Set<string>()
  /** The issuers that rules have named. */
  readonly #issuers = new Set<string>()
  #savedDids = new Set<string>()

  constructor(core: Core) {
    this.#core = core
    this.locator = new Locator(core)
    core.acquaintances.push((did) =>
      this.#savedDids.has(did) ? 'named' : this.#issuers.has(did) ? 'grouped' : undefined,
    )
    core.documents.watches.push(
      (did) => this.blocked.get(did) !== undefined,
      (did) => core.api.tokens.list().some(({ peers }) => peers.includes(did)),
    )
    this.saved.onChange((peer) => {
      this.#savedDids = new Set(this.saved.all().map(({ did }) => did))
      if (peer !== undefined) this.trust(peer.did)
    })
    this.bridged.onChange((peer) => peer && this.trust(peer.url))
  }

  async load(): Promise<void> {
    await this.saved.load(this.#core.store)
    await this.bridged.load(this.#core.store)
    await this.blocked.load(this.#core.store)
    for (const { peers } of this.#core.api.tokens.list()) for (const rule of peers) this.trust(rule)
    this.#core.api.tokens.onCreate(({ peers }) => peers.forEach((rule) => this.trust(rule)))
  }

  isSaved(did: string): boolean {
    return this.#core.lineage.namesOf(did).some((name) => this.#savedDids.has(name))
  }

  /** The name under which a party is saved, if it is. */
  nameOf(did: string): string | undefined {
    return this.saved.all().find((peer) => this.#core.lineage.same(peer.did, did))?.name
  }

  /** Refuses to deal with one who is blocked. */
  checkUnblocked(did: string): void {
    if (!this.isBlocked(did)) return
    throw new Refusal('forbidden', `${did} is on this node's block list`, {
      hint: 'Lift it with "anp-node peer unblock".',
    })
  }

  /** A block follows a party to each new DID, from whichever domain it was on. */
  isBlocked(did: string): boolean {
    return this.blocked.some(({ rule }) =>
      this.#core.lineage.namesOf(did).some((name) => matches(rule, name)),
    )
  }

  /** Whether a domain that is blocked covers the URL. */
  isBlockedPlace(url: string): boolean {
    const { host, pathname } = new URL(url)
    return this.blocked.some(
      ({ rule }) => rule === ANYONE || coversPlace(rule, host, pathname.split('/').slice(1)),
    )
  }

  /** Whether a rule names the party. A DID follows it, but a domain does not vouch for one who has left. */
  covers(rule: string, did: string): boolean {
    const { lineage } = this.#core
    return rule.startsWith('did:') ? lineage.same(rule, did) : matches(rule, lineage.latest(did))
  }

  /** Whether these rules let the DID in without a credential. The block list wins over all of them. */
  admits(rules: readonly string[], did: string): boolean {
    return rules.some((rule) => this.covers(rule, did)) && !this.isBlocked(did)
  }

  /** Lets the egress guard dial what the operator typed: a place, a DID, a domain or a rule's issuer. */
  trust(typed: string): void {
    if (isMultiaddr(typed)) return this.#core.p2p.trust(typed)
    if (this.#trusted.size === this.#trusted.add(typed).size) return
    if (isCredentialRule(typed)) {
      const { issuer } = parseCredentialRule(typed)
      this.#issuers.add(issuer)
      return this.trust(issuer)
    }
    const host = typed.startsWith('domain:')
      ? typed.slice('domain:'.length)
      : (parseHostedDid(typed)?.host ?? handleAt(typed)?.domain)
    const url = typed.startsWith('http') ? typed : host && `https://${host}`
    if (url !== undefined && URL.canParse(url)) this.#core.policy.trust(url)
  }

  /** The address that a PEER stands for: a DID, or a place whose DID is still to be found. It dials nothing. */
  addressOf(peer: string): string {
    const address = readAddress(peer)
    if (address !== '') return address
    const saved = this.saved.get(peer)
    if (saved !== undefined) return saved.did
    if (this.bridged.get(peer) !== undefined) {
      throw new Refusal('not_found', `${peer} runs no anp-node, and this needs one`, {
        hint: 'It can only be shown, and be given tasks.',
      })
    }
    const handle = readHandle(peer)
    if (handle !== undefined) return HANDLE_SCHEME + handle.text
    if (isLink(peer)) {
      throw new Refusal('invalid_input', 'that is an invitation, and not a peer', {
        hint: 'Use it with "anp-node join".',
      })
    }
    const scheme = /^(localhost|127\.0\.0\.1):/.test(peer) ? 'http' : 'https'
    throw new Refusal(
      'not_found',
      `${quote(peer)} is not a DID, a URL, a multiaddress, a handle or the name of a saved peer`,
      {
        hint: /^[\w.-]+[.:]\w/.test(peer)
          ? `For a URL, write ${scheme}://${peer}.`
          : 'See "anp-node peer list".',
      },
    )
  }

  async didAt(address: string): Promise<string> {
    return this.#core.lineage.latest(isUrl(address) ? await this.locator.identify(address) : address)
  }

  /** The DID of a PEER, for a principal who may reach it. A URL is asked afresh. */
  async resolve(peer: string, principal: Principal): Promise<string> {
    const address = this.addressOf(peer)
    const rules = this.authorize(principal, address)
    this.locator.forget(address)
    const did = await this.didAt(address)
    if (rules?.some((rule) => this.covers(rule, did)) === false) throw outOfReach(did)
    return did
  }

  /** As `resolve`, for what needs nothing of the peer but its DID. */
  resolveName(peer: string, principal: Principal): Promise<string> {
    return this.resolve(peer, principal).catch((error: unknown) => {
      if (codeOf(error) !== 'unreachable') throw error
      throw new Refusal('unreachable', messageOf(error), {
        hint: 'A URL stands for whichever node answers there. While that is down, give its DID or its saved name.',
      })
    })
  }

  /** The DID of a PEER that is only named, such as an issuer. Only a URL has to be asked, and so reached. */
  async identify(peer: string, principal: Principal): Promise<string> {
    const address = this.addressOf(peer)
    return isUrl(address) || principal.scope === 'admin' ? this.resolve(peer, principal) : this.didAt(address)
  }

  /** A WHO that the operator typed, as a rule. */
  async readRule(who: string, principal: Principal): Promise<string> {
    try {
      if (/^\w+:(?!\/\/)[^@]*@/.test(who) && !isCredentialRule(who)) {
        throw new Refusal('invalid_input', `${quote(who)} is not a rule`, {
          hint: 'Did you mean credential:<Type>@<issuer>?',
        })
      }
      if (who.startsWith(TOKEN_RULE)) return this.#readTokenRule(who)
      if (isCredentialRule(who)) return await this.readCredentialRule(who, principal)
      return readGroupRule(who) ?? (await this.identify(who, principal))
    } catch (error) {
      if (!(error instanceof Refusal) || !['not_found', 'unreachable'].includes(error.code)) throw error
      const hint =
        error.code === 'unreachable'
          ? 'An address stands for the DID of the node there, so that node must be running. Or give its DID.'
          : isCredentialRule(who)
            ? error.hint
            : `${error.hint} A rule can also be domain:<host>, credential:<Type>@<issuer> or anyone.`
      throw new Refusal(error.code, error.message, { hint })
    }
  }

  #readTokenRule(rule: string): string {
    const name = rule.slice(TOKEN_RULE.length)
    // A block must be liftable after its token has gone.
    if (this.#core.api.tokens.isCaller(name) || this.blocked.get(rule) !== undefined) return rule
    throw new Refusal('invalid_input', `there is no token for A2A named ${quote(name)}`, {
      hint: 'Make one with "anp-node token create NAME --scope a2a".',
    })
  }

  /** The principal's rules that may cover the address. `undefined` means that it has no limit. */
  reach(principal: Principal, address: string): string[] | undefined {
    if (principal.scope === 'admin') return undefined
    if (principal.scope === 'attempt') return []
    const rules = principal.peers.length > 0 ? principal.peers : [...this.#savedDids]
    if (!isUrl(address)) return rules.filter((rule) => this.covers(rule, address))
    if (principal.peers.length === 0 && this.bridged.some(({ url }) => url === address)) rules.push(address)
    if (isMultiaddr(address)) {
      // Any host can be written before a peer's id, so that id vouches for nothing until it has been dialled.
      const did = this.#core.p2p.knownAt(address)
      return rules.filter((rule) => rule === ANYONE || (did !== undefined && this.covers(rule, did)))
    }
    // Before a URL's DID is known, all that can be checked is that a rule names its host.
    const domain = handleAt(address)?.domain
    const { host, pathname } = new URL(domain === undefined ? address : `https://${domain}`)
    const segments = pathname.split('/').slice(1)
    const isThere = (did: string): boolean => parseHostedDid(did)?.host === host
    return rules.filter(
      (rule) =>
        rule === ANYONE ||
        rule === address ||
        // A handle says nothing of its DID's path.
        coversPlace(domain === undefined ? rule : rule.replace(/\/.*/, ''), host, segments) ||
        this.#core.lineage.namesOf(rule).some(isThere),
    )
  }

  /**
   * Refuses, before anything is sent, an address that the principal may not reach. Returns `reach`. A caller
   * that will hold the peer to the principal's credential rules says so, and gets those too.
   */
  authorize(principal: Principal, address: string, checksCredentials = false): string[] | undefined {
    const rules = this.reach(principal, address)
    // A DID that a plain rule covers has nothing to prove. A URL may still turn out to be another's.
    if (checksCredentials && principal.scope === 'agent' && (rules?.length === 0 || isUrl(address))) {
      rules?.push(...principal.peers.filter(isCredentialRule))
    }
    if (rules?.length === 0) throw outOfReach(address)
    if (rules === undefined) this.trust(address)
    return rules
  }
}

export function outOfReach(address: string): Refusal {
  return new Refusal('forbidden', `this token may not reach ${address}`, {
    hint: 'A token reaches the peers named with "token create --peer", or else those saved with "peer add".',
  })
}

/** A DID or a place in its one spelling. It is empty for any other text. */
const readAddress = memoize((peer) => {
  if (peer.startsWith('did:key:')) return keyOfDid(peer) && peer
  if (peer.startsWith('did:')) return documentUrl(peer) && peer
  if (isMultiaddr(peer)) {
    const multiaddr = readMultiaddr(peer)
    if (multiaddr !== undefined && multiaddr.port !== 0) return writeMultiaddr(multiaddr)
    throw new Refusal('invalid_input', `${quote(peer, 200)} is not ${MULTIADDR_FORM}`, {
      hint: 'Give one that "anp-node status" shows on that node.',
    })
  }
  if (peer.toLowerCase().startsWith(HANDLE_SCHEME)) {
    const handle = readHandle(peer.slice(HANDLE_SCHEME.length))
    if (handle !== undefined) return HANDLE_SCHEME + handle.text
    throw new Refusal('invalid_input', `${quote(peer)} is not a handle`, {
      hint: 'A handle reads alice.example.com, with no port or path.',
    })
  }
  return /^https?:\/\//i.test(peer) && URL.canParse(peer) ? normalizeUrl(new URL(peer)) : ''
})

function normalizeUrl(url: URL): string {
  // A DID cannot hold an address, so a node on loopback always calls itself localhost.
  if (url.hostname === '127.0.0.1' || url.hostname === '[::1]') url.hostname = 'localhost'
  return url.origin + url.pathname.replace(/\/$/, '')
}
