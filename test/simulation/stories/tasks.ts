// Tasks by credential and by name, found, bridged, with files, questions and lent memory.
import { buffer } from 'node:stream/consumers'
import { isDeepStrictEqual } from 'node:util'
import type { DelegateOptions } from '../../../client/delegate.ts'
import { sleep } from '../../../node/core/world.ts'
import type { AnpNode } from '../../../node/create-node.ts'
import type { OfferOptions, Task, TaskContext } from '../../../node/tasks/index.ts'
import { verifyEvidence } from '../../../protocol/evidence.ts'
import { isFinal } from '../../../protocol/task.ts'
import { codeOf } from '../../sim/spaces-support.ts'
import { grant, ruleFor } from '../../sim/trust-support.ts'
import type { TestNode } from '../../support/network.ts'
import { STATUS_AGE_MS, type Story, type World } from '../world.ts'

interface Order {
  from: TestNode
  offer: 'priced' | 'named' | 'open'
  /** It is the idempotency key too. */
  input: string
  options: DelegateOptions
  atMs: number
  id?: string
  attempts: number[]
  isForged?: boolean
}

const PRICE = '0.10 USD'
const ATTEMPTS = { priced: 1, named: 2, open: 1 }

export const tasksOf = async ({ api }: TestNode) => (await api.tasks.list({ limit: 500 })).items

export async function tasks(world: World): Promise<Story> {
  const { net, centre, shop, buyer, laptop } = world
  const orders = new Map<string, Order>()
  const credential = await grant(centre, buyer)
  let revokedAtMs = Number.POSITIVE_INFINITY
  const offers: Record<Order['offer'], OfferOptions> = {
    priced: { allow: [ruleFor(centre)], price: PRICE, description: 'Echoes parcels', concurrency: 2 },
    named: { allow: [laptop.did], attempts: ATTEMPTS.named },
    open: { allow: ['anyone'] },
  }

  async function handle(input: string, task: TaskContext, process: AnpNode) {
    const order = orders.get(input)
    world.note('handler', input)
    world.require('closed', order, `a handler ran for ${input}`)
    if (order === undefined) return null
    const isAgain =
      order.attempts.includes(task.attempt) || order.attempts.push(task.attempt) > ATTEMPTS[order.offer]
    world.require('once', !isAgain, `${input} ran as attempts ${order.attempts.join()} and ${task.attempt}`)
    const isLate = order.offer === 'priced' && order.atMs > revokedAtMs + STATUS_AGE_MS
    world.require('revoked', !isLate, `${input} ran under a credential that was revoked`)
    await sleep(net.clock, world.pick(0, 0, 0, 499, 500, 3000))
    if (world.oneIn(3)) await task.progress('half')
    if (task.grants.length > 0)
      await process.api.memory.search({ from: task.caller, space: 'brief', query: 'gate' })
    if (task.files.length > 0) await task.attach('back.txt', input)
    if (order.offer !== 'open' && world.oneIn(5)) await task.ask('Go on?')
    return input
  }

  const offering = Object.entries(offers).map(([name, options]) =>
    world.keepOffered(shop, name, handle, options),
  )
  const offerAll = () => offering.forEach((offer) => offer())
  offerAll()
  await net.clock.advance(100)
  await buyer.api.memory.add({ space: 'brief', body: 'Use gate four' })
  await shop.api.directory.join({ peer: centre.did })
  await buyer.api.directory.join({ peer: centre.did, searchOnly: true })

  const send = (order: Order, isFound = false) => {
    const { from, offer, input } = order
    const options = { ...order.options, key: input, detach: true }
    const to = offer === 'open' ? `${shop.url}/.well-known/agent-card.json` : shop.did
    world.act(
      from,
      'delegate',
      (process) =>
        isFound ? process.hire('parcels', input, options) : process.delegate(to, offer, input, options),
      ({ id }) => {
        world.require('stored', from.disk.has(`task/${id}`), `${input} was acknowledged before it was stored`)
        world.require('once', (order.id ??= id) === id, `the key ${input} made a second task`)
      },
    )
  }
  const order = (from: TestNode, offer: Order['offer'], more: DelegateOptions = {}, isFound = false) => {
    const options = { deadline: world.pick('3s', '2m', '2m', '2m'), ...more }
    const made: Order = { from, offer, input: world.unique('task'), options, atMs: world.nowMs, attempts: [] }
    orders.set(made.input, made)
    send(made, isFound)
    if (world.oneIn(4)) net.clock.after(world.pick(0, 3, 1500), () => send(made, isFound))
    return made
  }
  const recent = () => world.pick(undefined, ...[...orders.values()].filter(({ id }) => id).slice(-3))
  const answerAll = () => {
    for (const node of [buyer, laptop])
      for (const key of node.keys('task-open/')) {
        const { id, question, answered } = JSON.parse(node.disk.get(key.replace('-open', '')) as string)
        if (question && question.id !== answered)
          world.act(node, 'answer', ({ api }) => api.tasks.answer({ id, answer: 'yes' }))
      }
  }

  /** A worker that lies about its output in its answers. */
  const forge = () => {
    const forged = order(laptop, 'named')
    forged.isForged = true
    world.lies.set(`"output":"${forged.input}"`, '"output":"forged"')
  }

  const moves = [
    () => order(buyer, 'priced'),
    () => order(buyer, 'priced'),
    () => order(buyer, 'priced', { share: ['brief'] }),
    () => order(buyer, 'priced', {}, true),
    () => order(laptop, 'named'),
    () =>
      order(
        laptop,
        'named',
        world.oneIn(4) ? { files: [{ name: 'in.txt', bytes: Buffer.from('bytes') }] } : {},
      ),
    () => order(buyer, 'open', { bridge: true }),
    forge,
    answerAll,
    () => {
      const { from, id, options } = recent() ?? {}
      // A cancel that stops the fetching of files leaves the worker's side completed, as the manual says.
      if (from && id && !options?.files) world.act(from, 'cancel', ({ api }) => api.tasks.cancel({ id }))
    },
    () => {
      const { from, id } = recent() ?? {}
      if (from === buyer && id) world.act(buyer, 'rating', ({ api }) => api.tasks.rate({ id, score: 4 }))
    },
    () =>
      world.oneIn(3) &&
      world.act(
        centre,
        'credential revoked',
        ({ api }) => api.credentials.revoke({ id: credential.id }),
        () => (revokedAtMs = Math.min(revokedAtMs, world.nowMs)),
      ),
  ]

  async function checkEvidence(node: TestNode, { id, receipt }: Task) {
    if (receipt === undefined) return
    const file = JSON.parse(JSON.stringify(await node.api.tasks.export({ id })))
    const { error } = await verifyEvidence(file, { pins: [] })
    world.require('provable', error === undefined, `the evidence of ${id} at ${node.name}: ${error?.message}`)
  }

  async function checkOrder(
    { from, input, id, offer, isForged, attempts }: Order,
    sent: Task[],
    worked: Task[],
  ) {
    const [here, there] = [sent, worked].map((all) => all.find((one) => one.id === id))
    world.require('stored', here && isFinal(here.state), `${input} is ${here?.state ?? 'lost'}`)
    if (here?.state !== 'completed') return
    world.note('completed')
    world.require(
      'provable',
      here.output === input && attempts.length > 0,
      `${input} has the output ${JSON.stringify(here.output)}`,
    )
    world.require(
      'provable',
      offer === 'open' || isForged || (here.receipt && there?.receipt),
      `${input} has no receipt`,
    )
    for (const file of here.outputFiles ?? []) {
      const bytes = await net.clock.run(buffer((from.process as AnpNode).files.read(here.id, file)))
      world.require('stored', bytes.toString() === input, `the file of ${input} is damaged`)
    }
  }

  async function check() {
    const worked = await tasksOf(shop)
    const sent = new Map([
      [buyer, await tasksOf(buyer)],
      [laptop, await tasksOf(laptop)],
    ])
    const gist = (task?: Task) =>
      task && [task.state, task.output, task.error?.code, task.receipt?.credentialSubject]
    for (const one of orders.values()) if (one.id) await checkOrder(one, sent.get(one.from) as Task[], worked)
    for (const [node, all] of sent)
      for (const here of all.filter(({ bridge, peer }) => !bridge && peer !== world.archive.did)) {
        const there = worked.find(({ id }) => id === here.id)
        const isForged = orders.get(there?.output as string)?.isForged && here.error?.code === 'bad_signature'
        const agrees = there
          ? isForged || isDeepStrictEqual(gist(here), gist(there))
          : /canceled|expired|rejected/.test(here.state)
        world.require(
          'stored',
          agrees,
          `${here.id} is ${here.state} (${here.error?.message}) at ${node.name}, and ${there?.state} at the shop`,
        )
        await checkEvidence(node, here)
      }
    for (const there of worked.filter(({ bridge }) => !bridge)) {
      world.require(
        'stored',
        [...sent.values()].flat().some(({ id }) => id === there.id),
        `only the shop has ${there.id}`,
      )
      await checkEvidence(shop, there)
    }
    const lent = await codeOf(shop.api.memory.search({ from: buyer.did, space: 'brief', query: 'gate' }))
    world.require('revoked', lent !== 'ok', 'memory that was lent for a task can be read after it')
  }

  return { moves, watch: offerAll, isOver: () => (answerAll(), true), check }
}
