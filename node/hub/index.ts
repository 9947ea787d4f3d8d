import { messageOf } from '../../did/refusal.ts'
import { placeAt } from '../../protocol/hub.ts'
import type { Finding, Identity } from '../identity/index.ts'
import type { Trust } from '../trust/index.ts'
import { Host, type Redeem } from './host.ts'
import { apply } from './methods/apply.ts'
import { publish } from './methods/publish.ts'
import { hubOperations } from './operations.ts'
import { findHostedPage } from './pages.ts'
import { Tenancy } from './tenancy.ts'

export { INVITATION_KEY, readVia } from './invitation.ts'
export { checkDestination, checkHubSettings } from './settings.ts'
export { hubOperations }

export interface Hub {
  /** Whether this node hosts tenants. */
  readonly isHub: boolean
  /** The feature that makes invitations sets this. */
  redeem: Redeem
  /** Asks the hub at a URL for a place. If the node lives there, it can be reached once this resolves. */
  applyWith(hub: string, invitation?: string, inviter?: string): Promise<void>
  /** Waits briefly until a tenant can be reached, or it is known why not. */
  arrival(): Promise<void>
  /** Begins its work in the background. */
  start(): void
}

function findStranded({ isHub, tenants }: Host): string | undefined {
  const count = isHub ? 0 : tenants.all().length
  return count === 0 ? undefined : `hub.allow is empty, so the tenants of this node (${count}) are not served`
}

function examineHost(host: Host): Finding[] {
  const { isHub, tenants, rules, core } = host
  const { length } = tenants.all()
  const finding = (status: Finding['status'], message: string, hint?: string): Finding[] => [
    { name: 'tenants', status, message, hint },
  ]
  if (!isHub) {
    const message = findStranded(host)
    return message === undefined
      ? []
      : finding('warn', message, 'Set hub.allow in anp-node.yaml, and restart it.')
  }
  if (rules.trouble !== undefined) return finding('warn', rules.trouble, 'Give its DID, or correct it.')
  const message = `${length} of ${core.settings.hub.tenants} places are taken`
  if (length < core.settings.hub.tenants) return finding('ok', message)
  return finding('warn', message, 'Raise hub.tenants, or run "anp-node hub remove TENANT".')
}

export async function addHub(identity: Identity, trust: Trust): Promise<Hub> {
  const { gate, api, pages, troubles, errands, replicas } = identity.core
  const { own } = identity
  const host = new Host(identity, trust)
  const tenancy = new Tenancy(identity, trust)
  await host.load()
  if (host.isHub) {
    gate.add(apply, host)
    gate.add(publish, host)
    pages.push((request) => findHostedPage(host, request))
  }
  api.add(hubOperations, host)
  troubles.push(
    () => tenancy.trouble,
    () => host.rules.trouble,
    () => findStranded(host),
  )
  identity.examiners.push(() => [...tenancy.examine(), ...examineHost(host)])
  const announce = errands.define('announce', () => tenancy.announce())
  const isHosted = (): boolean => [own.url, ...own.formerUrls].some((url) => placeAt(url) !== undefined)
  identity.announce = async () => (isHosted() ? announce(null).catch(messageOf) : undefined)
  identity.applyFor = (url, invitation) => tenancy.applyFor(url, invitation)
  const hub: Hub = {
    isHub: host.isHub,
    redeem: async () => false,
    applyWith: (url, secret, did) => tenancy.apply(url, secret === undefined ? undefined : { secret, did }),
    arrival: () => tenancy.arrival(),
    start() {
      host.start()
      replicas.asKeeper(() => tenancy.start())
    },
  }
  host.redeem = (...given) => hub.redeem(...given)
  return hub
}
