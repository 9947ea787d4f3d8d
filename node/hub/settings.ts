import { ConfigError } from '../../config/error.ts'
import type { Settings } from '../../config/settings.ts'
import { TENANTS } from '../../did/place.ts'
import { Refusal } from '../../did/refusal.ts'
import { checkRule } from '../identity/index.ts'
import { INVITED } from './rules.ts'

const invalid = (message: string, hint: string): ConfigError =>
  new ConfigError('invalid_setting', message, hint)

export function checkMethod({ didMethod }: Settings): void {
  if (didMethod === 'wba') return
  throw new Refusal('unsupported', `a did:${didMethod} node cannot be a hub's tenant: only a did:wba can`, {
    hint: 'Make a node with --via, and without --did-method.',
  })
}

function checkTenant(settings: Settings): void {
  const { via, url, hub, handle } = settings
  if (via === undefined) return
  checkMethod(settings)
  if (url !== undefined) {
    const hint = 'Give one of the two. To change the address of a node that has one, see "anp-node move".'
    throw invalid('a node is reached either at its own URL or through a hub', hint)
  }
  if (hub.allow.length > 0)
    throw invalid('a hub needs a URL of its own, so it cannot be a tenant', 'Leave out --hub, or --via.')
  if (handle !== undefined) {
    const message = 'a tenant has no handle, since its hub could point that at anyone'
    throw invalid(message, 'Leave out --handle, and the setting handle.')
  }
}

function checkUnreserved({ url, via }: Settings): void {
  const given = url ?? via
  if (given === undefined || !new URL(given).pathname.toLowerCase().split('/').includes(TENANTS)) return
  throw invalid(
    `${given} lies under "${TENANTS}", which is reserved for the nodes that a hub hosts`,
    url === undefined ? "Give the hub's own URL." : 'Choose another path, or join a hub with --via HUB.',
  )
}

/** For a node that is to take a new address. */
export function checkDestination(settings: Settings): void {
  checkTenant(settings)
  checkUnreserved(settings)
}

/** It runs before a first start saves its flags. A home from before hubs keeps whatever URL it has. */
export function checkHubSettings(settings: Settings, isNew: boolean): void {
  checkTenant(settings)
  if (isNew) checkUnreserved(settings)
  if (isNew && settings.via !== undefined && settings.tls.cert !== undefined)
    throw invalid('a tenant serves nothing itself, so it needs no certificate', 'Leave out --tls-cert.')
  if (settings.hub.allow.length > 0 && settings.didMethod === 'key')
    throw invalid('a hub needs a URL, which a did:key node has not', 'Leave out --did-method key.')
  for (const who of settings.hub.allow) checkRule(who, !isNew, 'join the hub', INVITED)
}
