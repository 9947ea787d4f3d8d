import { z } from 'zod'
import { saveSettings } from '../config/load.ts'
import { PublicUrl, type Settings } from '../config/settings.ts'
import { peerIdOf } from '../did/peer-id.ts'
import { messageOf, Refusal } from '../did/refusal.ts'
import { placeAt, tenantUrl } from '../protocol/hub.ts'
import { readShape } from '../protocol/shape.ts'
import { defineOperation } from './core/api/operation.ts'
import type { Core } from './core/core.ts'
import { fetchSmallJson } from './core/egress/fetch-json.ts'
import { Board } from './core/replicas/board.ts'
import { randomHex } from './core/world.ts'
import { checkDestination, readVia } from './hub/index.ts'
import { Changed, didAt, type Identity, outlineOf, planChange, report } from './identity/index.ts'
import type { PublicListeners } from './listeners.ts'

export interface Mover {
  identity: Identity
  listeners: PublicListeners
  /** The check of a new URL may reach any replica. */
  checks: Board<string>
}

/** A move cannot be undone, so the new address must be seen to lead to this very node first. */
async function checkArrival(
  { pages, egress, random, settings }: Core,
  checks: Board<string>,
  url: string,
): Promise<void> {
  const [name, secret] = [`/move-check/${randomHex(random, 16)}`, randomHex(random, 16)]
  const find: Core['pages'][number] = ({ whole }) =>
    whole.endsWith(name) ? () => JSON.stringify(secret) : undefined
  pages.push(find)
  try {
    await checks.set(name, secret)
    if ((await fetchSmallJson(egress, { url: url + name }, settings)) !== secret)
      throw new Error('something else answers there')
  } catch (error) {
    throw new Refusal('unreachable', `${url} does not lead to this node: ${messageOf(error)}`, {
      hint: 'Nothing has changed. Point its name, proxy and certificate at this node first, or add --no-check if only this machine cannot reach it.',
    })
  } finally {
    pages.splice(pages.indexOf(find), 1)
    await checks.set(name, undefined)
  }
}

function destinationOf(
  settings: Settings,
  { url, via }: Partial<Pick<Settings, 'url' | 'via'>>,
  root: string,
): string {
  if ((url === undefined) === (via === undefined))
    throw new Refusal('invalid_input', 'a move needs either url or via', { hint: 'Give one of the two.' })
  checkDestination({ ...settings, url, via })
  return url ?? tenantUrl(via as string, root)
}

export const moveOperations = {
  'node.move': defineOperation({
    route: 'POST /v1/move',
    summary: 'Move to another URL, and so to another DID, which peers follow',
    scope: 'admin',
    input: z.strictObject({
      url: PublicUrl.optional(),
      via: z
        .string()
        .max(16_384)
        .optional()
        .describe('In place of url: the URL of a hub, or the link of its invitation'),
      check: z
        .boolean()
        .default(true)
        .describe('Whether to make sure first that the URL leads here, or the hub admits the node'),
    }),
    output: Changed,
    handle: ({ check, ...given }, { principal }, { identity, listeners, checks }: Mover) =>
      report(identity, () =>
        identity.steward.carryOut(async (before) => {
          const { core, peers } = identity
          const { settings, clock, lineage } = core
          const old = outlineOf(before)
          const { via, invitation } = readVia(given.via)
          const to = { url: given.url, via: readShape(PublicUrl.optional(), via, 'via') }
          const url = destinationOf(settings, to, old.keys.root)
          const did = didAt(settings.didMethod as 'wba' | 'web', url, old.keys.root)
          if (lineage.same(did, old.did)) {
            throw new Refusal('conflict', `this node ${did === old.did ? 'is' : 'has been'} ${did} already`, {
              hint:
                did === old.did
                  ? 'Give another URL.'
                  : `A DID that has ended cannot return. ${to.via === undefined ? 'Choose another path or host.' : 'For a new place at that hub, first run "anp-node key rotate --root".'}`,
            })
          }
          const port = await listeners.tryFor(url, async () => {
            peers.trust(url)
            if (to.via !== undefined && (check || invitation)) await identity.applyFor(url, invitation)
            else if (check) await checkArrival(core, checks, url)
          })
          const ports = { before: listeners.port, next: port }
          const { multiaddrs = [] } = old.libp2p ?? {}
          const peerId = peerIdOf(identity.own.keyring.current.libp2p.publicKey)
          const libp2p =
            to.via !== undefined || multiaddrs.length > 0 ? { peerId, multiaddrs, hub: to.via } : undefined
          const next = { ...old, did, url, libp2p, predecessor: old.did, retiring: undefined }
          const change = planChange(before, next, { form: settings.documentProof, nowMs: clock.now() })
          const facts = { did, url, previous: old.did, by: principal.name }
          return Object.assign(change, { ports, isUrgent: true, audit: ['identity.moved', facts] })
        }),
      ),
  }),
}

export async function addMove(identity: Identity, listeners: PublicListeners): Promise<void> {
  const { core, steward, peers } = identity
  const mover = { identity, listeners, checks: new Board<string>(core, 'move') }
  await mover.checks.load()
  core.pages.push(({ whole }) => {
    const secret = mover.checks.get(whole.slice(whole.lastIndexOf('/move-check/')))
    return secret === undefined ? undefined : () => JSON.stringify(secret)
  })
  core.api.add(moveOperations, mover)
  steward.onMoved = async ({ url = '', port }) => {
    core.policy.isLocalNode = new URL(url).hostname === 'localhost'
    peers.trust(url)
    mover.listeners.port = await mover.listeners.openFor(url)
    const via = placeAt(url)?.hub
    core.settings.via = via
    saveSettings(core.home, via === undefined ? { url, port } : { via }, [via === undefined ? 'via' : 'url'])
    core.p2p.reserveNow()
  }
}
