// The archive works, lends, issues and forgets, is backed up meanwhile, and is put back to any of its backups.
import { buffer } from 'node:stream/consumers'
import { sleep } from '../../../node/core/world.ts'
import type { AnpNode } from '../../../node/create-node.ts'
import { SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { isFinal } from '../../../protocol/task.ts'
import { traces } from '../../sim/sharing-support.ts'
import { keyCaller, SUBMIT } from '../../sim/support.ts'
import { issue } from '../../sim/trust-support.ts'
import { backUp, restore } from '../../support/backup.ts'
import type { Story, World } from '../world.ts'
import { checkLineage } from './memory.ts'
import { tasksOf } from './tasks.ts'

const space = 'files'

export async function backups(world: World): Promise<Story> {
  const { net, archive, buyer, centre } = world
  const made: { bytes: Uint8Array[]; owed: Set<string> }[] = []
  /** The records that it must have. A restore takes that back to those of its backup. */
  let owed = new Set<string>()
  const forgetting = new Map<string, 'asked' | 'done'>()
  const runs = new Set<string>()
  const asked: string[] = []
  /** Those that a fast clock dated after a restore on a new disk. The manual says that they pass for new. */
  const postdated = new Set<string>()
  const revoked = { grant: false, credential: false }
  let isSuspended = false
  let isConfirming = false
  let confirmer: AnpNode | undefined
  let isStormy = true

  await archive.api.state.put({ space, key: 'memory/first', body: 'first' })
  const reader = keyCaller(net)
  const { id: grant } = await archive.api.memory.share({ space, peer: reader.did })
  const { id: badge, credential } = await issue(archive, reader)
  const watch = world.keepOffered(
    archive,
    'stock',
    async (input, task) => {
      world.require('once', !runs.has(input) || postdated.has(input), `${input} ran again at the archive`)
      runs.add(input)
      await sleep(net.clock, world.pick(0, 0, 500, 3000))
      if (world.oneIn(4)) await task.attach('back.txt', input)
      return input
    },
    { allow: [buyer.did] },
  )
  watch()
  await net.clock.advance(50)

  const save = () => {
    const before = new Set(owed)
    world.act(archive, 'backup', backUp, (bytes) => made.push({ bytes, owed: before }))
  }
  const write = () => {
    const body = world.unique('file')
    world.act(
      archive,
      'write',
      ({ api }) => api.state.put({ space, key: `memory/${body}`, body: `secret ${body}` }),
      () => owed.add(body),
    )
  }
  const forget = () => {
    const body = world.pick(undefined, ...owed)
    if (body === undefined || forgetting.get(body) === 'done') return
    forgetting.set(body, 'asked')
    world.act(
      archive,
      'forget',
      ({ api }) => api.memory.forget({ space, keys: [`memory/${body}`], yes: true }),
      () => forgetting.set(body, 'done'),
    )
  }
  const revoke = () =>
    world.oneIn(2)
      ? world.act(
          archive,
          'grant revoked',
          ({ api }) => api.grants.revoke({ id: grant }),
          () => (revoked.grant = true),
        )
      : world.act(
          archive,
          'credential revoked',
          ({ api }) => api.credentials.revoke({ id: badge }),
          () => (revoked.credential = true),
        )
  const read = () => {
    const isBarred = revoked.grant
    const heard = (code: string) =>
      world.require('revoked', !isBarred || code !== 'served', "the archive's revoked grant was honoured")
    world.knock(reader, archive, 'anpnode.space.get', { grant, key: 'memory/first' }, heard, {
      profile: SPACE_PROFILE,
    })
  }
  const order = () => {
    const input = world.unique('task')
    const send = (process: AnpNode) =>
      process.delegate(archive.did, 'stock', input, { deadline: '2m', detach: true })
    world.act(buyer, 'delegate', send, ({ id }) => asked.push(id))
  }
  const stop = () => archive.process && archive.crash()

  const checkForgotten = () => {
    for (const [body, state] of isSuspended ? [] : forgetting) {
      const found = state === 'done' ? traces(archive, `secret ${body}`) : []
      world.require('forgotten', found.length === 0, `the archive has ${body} under ${found.join()}`)
    }
  }

  async function prepare(node: unknown) {
    if (node !== archive || world.oneIn(4)) return
    const backup = world.pick(...made)
    const isDiskLost = world.oneIn(4)
    world.note(isDiskLost ? 'restore on a new disk' : 'restore')
    for (const { body } of isDiskLost ? net.trips({ to: archive, method: SUBMIT }) : []) {
      const { task_id: id, input } = JSON.parse(body as string).params.body
      const { createdAt } = JSON.parse(buyer.disk.get(`task/${id}`) as string)
      if (createdAt > net.clock.now() + archive.skewMs) postdated.add(input)
    }
    isSuspended = (await restore(net, archive, backup.bytes, isDiskLost)).suspended
    isConfirming = false
    owed = new Set(backup.owed)
    checkForgotten()
  }

  /** As the manual tells the operator of a node that cannot know what it had taken back. */
  function confirm() {
    if (!isSuspended || isConfirming) return
    isConfirming = true
    const again = (confirmer = archive.process)
    world.act(
      archive,
      'restore confirmed',
      async ({ api }) => {
        try {
          if (revoked.grant) await api.grants.revoke({ id: grant })
          if (revoked.credential) await api.credentials.revoke({ id: badge })
          for (const body of forgetting.keys())
            if (traces(archive, `secret ${body}`).length > 0)
              await api.memory.forget({ space, keys: [`memory/${body}`], yes: true })
          await api.restore.confirm()
        } finally {
          if (archive.process === again) isConfirming = false
        }
      },
      () => (isSuspended = false),
    )
  }

  async function check() {
    checkForgotten()
    const kept = (await archive.api.memory.list({ space, all: true, limit: 500 })).items.map(
      ({ body }) => body,
    )
    for (const body of owed)
      world.require(
        'stored',
        forgetting.has(body) || kept.includes(`secret ${body}`),
        `the archive lost ${body}`,
      )
    await checkLineage(world, archive, space)
    for (const { id, state, output, outputFiles = [] } of await tasksOf(buyer)) {
      if (!asked.includes(id)) continue
      world.require('stored', isFinal(state), `${id} is ${state} at the buyer`)
      world.require('provable', state !== 'completed' || runs.has(output as string), `${id} never ran`)
      for (const file of outputFiles) {
        const bytes = await net.clock.run(buffer(buyer.process!.files.read(id, file)))
        world.require('stored', bytes.toString() === output, `the file of ${id} is damaged`)
      }
    }
    read()
    await net.clock.advance(50)
    if (!revoked.credential) return
    const { valid } = await centre.api.credentials.verify({ credential })
    world.require('revoked', !valid, "the archive's revoked credential verifies")
  }

  for (const move of [write, write, save]) {
    move()
    await net.clock.advance(20)
  }
  return {
    moves: [
      save,
      write,
      forget,
      forget,
      revoke,
      read,
      order,
      order,
      () => (order(), net.clock.after(world.pick(10, 20, 400), () => isStormy && stop())),
      stop,
      stop,
      () => world.oneIn(2) && confirm(),
    ],
    watch: () => {
      watch()
      if (archive.process === undefined) isConfirming = false
    },
    prepare,
    isOver: () => (confirm(), !isSuspended),
    calm() {
      isStormy = false
      // An operator who was cut off by a restart begins again.
      isConfirming &&= confirmer === archive.process
    },
    check,
  }
}
