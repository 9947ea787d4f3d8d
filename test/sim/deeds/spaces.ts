// Records, grants and copies.
import type { SettingsInput } from '../../../config/settings.ts'
import { canonicalize } from '../../../did/json.ts'
import type { TestNetwork } from '../../support/network.ts'
import { lenders, SPACE } from '../sharing-support.ts'
import { type Deed, rehearse, taken, times, usage } from './deed.ts'

const granted: Deed = async (net, set) => {
  const { share } = await lenders(net, { owner: set(3) })
  await times(3, (at) => share({ purpose: `${at}` }))
}
/** Gives the bytes that the copy took in. */
async function follow(net: TestNetwork, settings?: SettingsInput) {
  const { owner, holder, share } = await lenders(net, { holder: settings })
  await share({ actions: ['export'] })
  await net.settle()
  taken((await holder.api.memory.follow({ peer: owner.did, wait: '5s' })).copy)
  return JSON.parse(holder.disk.get(holder.keys('space-copy/')[0]!)!).bytes
}

export const SPACES: Record<string, Deed> = {
  async 'limits.record'(net, set) {
    const content = { body: 'é'.repeat(3000) }
    const node = await net.join('node', set(Buffer.byteLength(canonicalize(content))))
    taken(await node.api.state.put({ key: 'memory/a', ...content }))
  },
  async 'limits.operations'(net, set) {
    const operations = ['a', 'b', 'c'].map((name) => ({
      op: 'put' as const,
      key: `memory/${name}`,
      body: name,
    }))
    taken(await (await net.join('node', set(3))).api.state.propose({ operations }))
  },
  async 'limits.reviews'(net, set) {
    const { api } = await net.join('node', set(3))
    await times(3, (at) => api.state.put({ key: `role/r${at}`, body: 'Be brief' }))
  },
  'limits.grants': granted,
  'limits.peerGrants': granted,
  'limits.grantLifetime': async (net, set) =>
    (await lenders(net, { owner: set(600, 's') })).share({ for: '600s' }),
  async 'limits.grantStored'(net, set) {
    const { owner, holder, share } = await lenders(net)
    await share({ actions: ['read', 'write'] })
    await net.settle()
    const put = async (key: string) =>
      taken(
        await holder.api.state.put({
          to: owner.did,
          space: SPACE,
          key,
          body: `${key} `.repeat(900),
          wait: '5s',
        }),
      )
    await put('memory/a')
    await owner.restart(set(usage(owner, 'grant-usage/') + 1))
    await put('memory/b')
  },
  async 'limits.requests'(net, set) {
    const { owner, holder } = await lenders(net, { owner: set(3) })
    await times(3, async (at) => {
      const { deliveryNote, delivery } = await holder.api.memory.request({
        peer: owner.did,
        space: `s${at}`,
        purpose: 'p',
      })
      return { error: delivery !== 'taken' && deliveryNote && { message: deliveryNote } }
    })
  },
  async 'limits.queuedWrites'(net, set) {
    const { owner, holder, share } = await lenders(net, { holder: set(3) })
    await share({ actions: ['read', 'write'] })
    await net.settle()
    owner.crash()
    for (const name of 'abc')
      await holder.api.state.put({ to: owner.did, space: SPACE, key: `memory/${name}`, body: name })
  },
  'limits.replica': async (net, set) => follow(net, set(await rehearse(net, follow))),
}
