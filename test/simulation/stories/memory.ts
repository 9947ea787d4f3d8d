// The buyer's notes: the shop reads and writes them under a grant, and the laptop follows them.
import { exportLineage } from '../../../cli/commands/state-lineage.ts'
import { OPERATOR } from '../../../node/core/api/tokens.ts'
import type { AnpNode } from '../../../node/create-node.ts'
import { verifyLineage } from '../../../protocol/spaces/lineage.ts'
import { readLineage } from '../../../protocol/spaces/lineage-text.ts'
import { SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { traces } from '../../sim/sharing-support.ts'
import { callerOf } from '../../sim/support.ts'
import { byteRouteOf } from '../../support/byte-route.ts'
import type { TestNode } from '../../support/network.ts'
import type { Story, World } from '../world.ts'

interface Note {
  key: string
  body: string
  /** The commit that has it, once that is acknowledged. */
  seq?: number | undefined
  /** The number under which the shop keeps its proposal. */
  sent?: string | number | undefined
  isBarred?: boolean
  forgetting?: 'asked' | 'done'
}

const space = 'notes'

function importInto(process: AnpNode, record: object) {
  const route = byteRouteOf(process, 'transfers.import')
  const chunks = [Buffer.from(JSON.stringify(record))]
  return route.receive(route.input.parse({ space, format: 'pack', origin: 'file' }), OPERATOR, { chunks })
}

export async function checkLineage(world: World, node: TestNode, name: string) {
  let text = ''
  await exportLineage(node.api.state, { space: name }, async (piece) => (text += piece))
  const error =
    (await node.api.state.verify({ space: name })).error ??
    (await verifyLineage(readLineage(text.split('\n'), 600), { pins: [] })).error
  world.require('provable', error === undefined, `the lineage of ${name} at ${node.name}: ${error?.message}`)
}

export async function memory(world: World): Promise<Story & { grant: string }> {
  const { shop, buyer, laptop } = world
  const notes: Note[] = []
  let isRevoked = false
  const stubborn = await callerOf(world.net, shop)
  await buyer.api.state.put({ space, key: 'memory/first', body: 'Use gate four' })
  const { id: grant } = await buyer.api.memory.share({ space, peer: shop.did, actions: ['read', 'write'] })
  const isFollowed = world.laptopIs !== 'key'
  if (isFollowed) await buyer.api.memory.share({ space, peer: laptop.did, actions: ['read', 'export'] })
  await world.net.clock.advance(50)
  if (isFollowed) await laptop.api.memory.follow({ space, peer: buyer.did, as: 'copy' })

  const write =
    (node: TestNode, kind = 'memory') =>
    () => {
      const note: Note = {
        key: `${kind}/${world.unique('key')}`,
        body: world.unique('secret'),
        isBarred: node === shop && (isRevoked || kind === 'role'),
      }
      const { key, body } = note
      notes.push(note)
      world.act(
        node,
        'write',
        ({ api }) => api.state.put({ space, key, body, to: node === shop ? 'buyer' : undefined }),
        ({ disposition, seq, sent }) => {
          note.sent = sent
          if (disposition !== 'commit') return
          note.seq = seq
          world.require(
            'stored',
            note.forgetting || traces(buyer, body).length > 0,
            `${key} was acknowledged before it was stored`,
          )
        },
      )
    }
  const read = () => {
    const isBarred = isRevoked
    // The shop's node stops asking once it has been told, and one that does not conform would go on.
    const heard = (code: string) =>
      world.require('revoked', !isBarred || code !== 'served', 'a revoked grant was honoured')
    world.knock(stubborn, buyer, 'anpnode.space.get', { grant, key: 'memory/first' }, heard, {
      profile: SPACE_PROFILE,
    })
    world.act(
      shop,
      'read',
      ({ api }) => api.state.get({ from: 'buyer', space, key: 'memory/first' }),
      () => world.require('revoked', !isBarred, 'a grant was used after it was revoked'),
    )
  }
  const revoke = () =>
    world.oneIn(2) &&
    world.act(
      buyer,
      'grant revoked',
      ({ api }) => api.grants.revoke({ id: grant }),
      () => (isRevoked = true),
    )
  const forget = () => {
    const note = world.pick(undefined, ...notes.filter(({ seq, forgetting }) => seq && forgetting !== 'done'))
    if (note === undefined) return
    note.forgetting = 'asked'
    world.act(
      buyer,
      'forget',
      ({ api }) => api.memory.forget({ space, keys: [note.key], yes: true }),
      () => {
        note.forgetting = 'done'
        world.require(
          'forgotten',
          traces(buyer, note.body).length === 0,
          `${note.key} is still under ${traces(buyer, note.body).join()}`,
        )
      },
    )
  }
  const bringBack = () => {
    const note = world.pick(undefined, ...notes.filter(({ forgetting }) => forgetting === 'done'))
    if (note === undefined) return
    const { key, body, seq } = note
    world.act<unknown>(buyer, 'bring back', (process) =>
      world.pick<() => Promise<unknown>>(
        () => process.api.state.restore({ space, head: String(seq), prefix: key }),
        () => process.api.state.put({ space, key, body }),
        () => importInto(process, { key, content: { body } }),
      )(),
    )
  }
  const bringIn = () => {
    const note: Note = { key: `memory/${world.unique('key')}`, body: world.unique('secret') }
    notes.push(note)
    world.act(
      buyer,
      'import',
      (process) => importInto(process, { key: note.key, content: { body: note.body } }),
      () => (note.seq = 1),
    )
  }

  const stateOf = (node: TestNode) =>
    node.keys('space-state/').map((key) => JSON.parse(node.disk.get(key) as string).head)
  const isOver = () => !isFollowed || stateOf(laptop).every((head) => stateOf(buyer).includes(head))

  async function check() {
    const { items } = await buyer.api.memory.list({ space, all: true, limit: 500 })
    for (const { key, body, seq, sent, isBarred, forgetting } of notes) {
      const kept = items.find((one) => one.key === key)
      const outcome = sent === undefined ? undefined : await shop.api.state.outcome({ number: sent as never })
      const isOwed = !forgetting && (seq !== undefined || outcome?.disposition === 'commit')
      world.require('stored', outcome?.disposition !== 'queued', `${key} is still queued`)
      world.require('stored', !isOwed || kept?.body === body, `${key} is lost`)
      world.require(
        'stored',
        !kept || !outcome || outcome.disposition === 'commit',
        `${key} is kept, and the shop heard ${outcome?.message}`,
      )
      world.require('once', (kept?.revision ?? 1) === 1, `${key} was written twice`)
      world.require(
        key.startsWith('role/') ? 'closed' : 'revoked',
        !(kept && isBarred),
        `${key} was taken without the right`,
      )
      for (const node of forgetting === 'done' ? [buyer, laptop] : [])
        world.require(
          'forgotten',
          traces(node, body).length === 0,
          `${node.name} has ${key} under ${traces(node, body).join()}`,
        )
    }
    const { through } = await buyer.api.transfers.begin({ space, format: 'pack', dryRun: true })
    const exported = (await buyer.api.transfers.records({ space, through })).items.map(({ key }) => key)
    world.require(
      'forgotten',
      exported.sort().join() ===
        items
          .map(({ key }) => key)
          .sort()
          .join(),
      `an export has ${exported.join()}`,
    )
    await checkLineage(world, buyer, space)
    if (!isFollowed) return
    const [ours, theirs] = [
      await buyer.api.state.hash({ space }),
      await laptop.api.state.hash({ space: 'copy' }),
    ]
    world.require('stored', ours.hash === theirs.hash, 'the copy differs')
  }

  return {
    grant,
    moves: [
      write(buyer),
      write(buyer),
      write(shop),
      write(shop),
      write(shop, 'role'),
      read,
      read,
      revoke,
      forget,
      forget,
      bringBack,
      bringIn,
    ],
    isOver,
    check,
  }
}
