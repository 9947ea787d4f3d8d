import { z } from 'zod'
import { saveSettings } from '../config/load.ts'
import { PublicUrl } from '../config/settings.ts'
import { messageOf, Refusal } from '../did/refusal.ts'
import { defineOperation } from './core/api/operation.ts'
import type { Core } from './core/core.ts'
import { fetchJson } from './core/egress/fetch-json.ts'
import { randomHex } from './core/world.ts'
import { Changed, didAt, type Identity, outlineOf, planChange, report } from './identity/index.ts'
import type { PublicListeners } from './listeners.ts'

export interface Mover {
  identity: Identity
  listeners: PublicListeners
}

/** A move cannot be undone, so the new address must be seen to lead to this very node first. */
async function checkArrival({ pages, egress, random, settings }: Core, url: string): Promise<void> {
  const [name, secret] = [`/move-check/${randomHex(random, 16)}`, randomHex(random, 16)]
  const find: Core['pages'][number] = ({ whole }) =>
    whole.endsWith(name) ? () => JSON.stringify(secret) : undefined
  pages.push(find)
  try {
    const ask = { url: url + name, maxBytes: settings.limits.document, timeoutMs: settings.network.timeout }
    if ((await fetchJson(egress, ask, settings.limits.depth)) !== secret)
      throw new Error('something else answers there')
  } catch (error) {
    throw new Refusal('unreachable', `${url} does not lead to this node: ${messageOf(error)}`, {
      hint: 'Nothing has changed. Point its name, proxy and certificate at this node first, or add --no-check if only this machine cannot reach it.',
    })
  } finally {
    pages.splice(pages.indexOf(find), 1)
  }
}

export const moveOperations = {
  'node.move': defineOperation({
    route: 'POST /v1/move',
    summary: 'Move to another URL, and so to another DID, which peers follow',
    scope: 'admin',
    input: z.strictObject({
      url: PublicUrl,
      check: z.boolean().default(true).describe('Whether to make sure first that the URL leads here'),
    }),
    output: Changed,
    handle: ({ url, check }, { principal }, { identity, listeners }: Mover) =>
      report(identity, () =>
        identity.steward.carryOut(async (before) => {
          const { core, peers } = identity
          const { settings, clock, lineage } = core
          const old = outlineOf(before)
          const did = didAt(settings.didMethod as 'wba' | 'web', url, old.keys.root)
          if (lineage.same(did, old.did)) {
            throw new Refusal('conflict', `this node ${did === old.did ? 'is' : 'has been'} ${did} already`, {
              hint:
                did === old.did
                  ? 'Give another URL.'
                  : 'A DID that has ended cannot return. Choose another path or host.',
            })
          }
          const port = await listeners.tryFor(url, async () => {
            peers.trust(url)
            if (check) await checkArrival(core, url)
          })
          const ports = { before: listeners.port, next: port }
          const next = { ...old, did, url, predecessor: old.did, retiring: undefined }
          const change = planChange(before, next, { form: settings.documentProof, nowMs: clock.now() })
          const facts = { did, url, previous: old.did, by: principal.name }
          return Object.assign(change, { ports, isUrgent: true, audit: ['identity.moved', facts] })
        }),
      ),
  }),
}

export function addMove(mover: Mover): void {
  const { core, steward, peers } = mover.identity
  core.api.add(moveOperations, mover)
  steward.onMoved = async ({ url = '', port }) => {
    core.policy.isLocalNode = new URL(url).hostname === 'localhost'
    peers.trust(url)
    mover.listeners.port = await mover.listeners.openFor(url)
    saveSettings(core.home, { url, port })
  }
}
