// What a directory or a hub holds for others.
import type { SettingsInput } from '../../../config/settings.ts'
import type { TestNetwork, TestNode } from '../../support/network.ts'
import { directoryAt, memberOf } from '../directory-support.ts'
import { hubFinding, hubIn, tenantOf } from '../hub-support.ts'
import { bring, rateAs } from '../ratings-support.ts'
import { keyCaller } from '../support.ts'
import { type Deed, rehearse, taken, times, usage } from './deed.ts'

async function complaint(tenant: TestNode, limit: string) {
  const finding = await hubFinding(tenant)
  return { error: finding?.message.includes(limit) ? finding : undefined }
}
/** Gives the bytes that the hub holds for its tenant. */
async function host(net: TestNetwork, settings?: SettingsInput) {
  const hub = await hubIn(net, ['anyone'], settings?.hub)
  const tenant = await tenantOf(net, hub, 'tenant', { description: 'Translates. '.repeat(50) })
  taken(await complaint(tenant, 'hub.tenantStored'))
  return (await hub.api.hub.list({})).items[0]!.stored
}
/** Gives the bytes of the ratings. */
async function rate(net: TestNetwork, settings?: SettingsInput) {
  const directory = await directoryAt(net, 'directory', settings)
  await times(4, async () => {
    const rater = keyCaller(net)
    return bring(rater, directory, await rateAs(net, rater, keyCaller(net)))
  })
  return usage(directory, 'rating-usage/pool/')
}

export const HOSTING: Record<string, Deed> = {
  async 'directory.listings'(net, set) {
    const directory = await directoryAt(net, 'directory', set(2))
    await times(2, async (at) =>
      (await memberOf(net, `member${at}`, [])).api.directory.join({ peer: directory.did }),
    )
  },
  'reputation.stored': async (net, set) => rate(net, set(await rehearse(net, rate))),
  async 'hub.tenants'(net, set) {
    const hub = await hubIn(net, ['anyone'], set(2).hub)
    await times(2, async (at) => complaint(await tenantOf(net, hub, `tenant${at}`), 'hub.tenants'))
  },
  'hub.tenantStored': async (net, set) => host(net, set(await rehearse(net, host))),
}
