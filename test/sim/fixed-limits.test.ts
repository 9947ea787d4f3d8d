// The limits that no setting changes, and that are the node's own or take a whole node to meet. The figures are those of the manual.
import { expect, test } from 'vitest'
import type { JsonObject } from '../../did/json.ts'
import type { AnpNode } from '../../node/create-node.ts'
import { FileInputs } from '../../node/tasks/files.ts'
import { Shares } from '../../node/tasks/sharing.ts'
import { REGISTER } from '../../protocol/listing.ts'
import { readShape } from '../../protocol/shape.ts'
import { createTestNetwork, type TestNetwork } from '../support/network.ts'
import { taken, times } from './deeds/deed.ts'
import { directoryAt } from './directory-support.ts'
import { author } from './listing-support.ts'
import { bring, rateAs } from './ratings-support.ts'
import { lenders } from './sharing-support.ts'
import { DAY, keyCaller } from './support.ts'

/** Sets the scene, and gives an act of any size, which throws if it is refused. */
type Scene = (net: TestNetwork) => Promise<(size: number) => Promise<unknown>>
type Sign = (more: JsonObject) => Promise<JsonObject>
type Make = (size: number, sign: Sign, nowMs: number) => Promise<JsonObject>

const upTo = (length: number) => Array.from({ length }, (_, at) => at)

async function ofBytes(size: number, sign: Sign) {
  // A signature in base58 is now and then a character shorter, so the padding is corrected until all fits.
  for (let [padding, round] = [0, 0]; ; round++) {
    const signed = await sign({ x_pad: `${round}`.padEnd(padding) })
    const missing = size - JSON.stringify(signed).length
    if (missing === 0) return signed
    padding += missing
  }
}
const ofDepth: Make = (size, sign) =>
  sign({ x_deep: JSON.parse('['.repeat(size - 1) + ']'.repeat(size - 1)) })
const lasting: Make = (size, sign, nowMs) =>
  sign({ seq: String(nowMs), validUntil: new Date(nowMs + size).toISOString() })

const listing =
  (make: Make): Scene =>
  async (net) => {
    const directory = await directoryAt(net, 'directory')
    return async (size) => {
      const agent = author(net)
      const signed = await make(size, agent.listing, net.clock.now())
      taken(await agent.call(directory, REGISTER, { listing: signed }))
    }
  }
const rating =
  (make: Make): Scene =>
  async (net) => {
    const directory = await directoryAt(net, 'directory')
    return async (size) => {
      const [rater, worker] = [keyCaller(net), keyCaller(net)]
      const signed = await make(size, (more) => rateAs(net, rater, worker, more), net.clock.now())
      taken(await bring(rater, directory, signed))
    }
  }
const local =
  (act: (node: AnpNode, size: number, net: TestNetwork) => Promise<unknown>): Scene =>
  async (net) => {
    const { process } = await net.join('node')
    return (size) => net.clock.run(act(process as AnpNode, size, net))
  }

/** Where the act itself would take seconds, it is the shape of its input that is tried. */
const listOf =
  (schema: typeof FileInputs | typeof Shares, item: (name: string) => unknown): Scene =>
  async () =>
  async (size) =>
    readShape(
      schema,
      upTo(size).map((at) => item(`n${at}`)),
      'it',
    )

const requests: Scene = async (net) => {
  const { owner, holder } = await lenders(net)
  let made = 0
  return (size) =>
    times(size - made, async () => {
      const asked = await holder.api.memory.request({ peer: owner.did, space: `s${made++}`, purpose: 'p' })
      return {
        error: asked.delivery !== 'taken' && asked.deliveryNote ? { message: asked.deliveryNote } : undefined,
      }
    })
}

test.for<[what: string, most: number, named: string, scene: Scene]>([
  ['bytes of a listing', 32_768, '32KiB', listing(ofBytes)],
  ['levels of a listing', 12, '12 deep', listing(ofDepth)],
  ['milliseconds that a listing lasts', 7 * DAY, '7 days', listing(lasting)],
  ['bytes of a rating', 32_768, '32KiB', rating(ofBytes)],
  ['levels of a rating', 12, '12 levels', rating(ofDepth)],
  ['milliseconds that a rating lasts', 400 * DAY, '400 days', rating(lasting)],
  ['files of a task', 255, '255', listOf(FileInputs, (name) => ({ id: name, name }))],
  ['spaces that a task lends', 8, '8', listOf(Shares, String)],
  ['requests for a grant by one peer', 16, '16', requests],
  [
    'milliseconds that an invitation lasts',
    30 * DAY,
    '30d',
    local(({ api }, size) => api.invitations.create({ for: `${size}ms` })),
  ],
  [
    'agents asked of find',
    100,
    '100',
    async (net) => {
      const [directory, { api }] = [await directoryAt(net, 'directory'), await net.join('asker')]
      return (limit) => api.agents.find({ directories: [directory.did], limit })
    },
  ],
  [
    'issuers in a set',
    256,
    '256',
    local(({ api }, size, net) =>
      api.trust.add({ name: 'all', issuers: upTo(size).map(() => keyCaller(net).did) }),
    ),
  ],
])('the %s may be %i, and the refusal of one more names the limit', async ([, most, named, scene]) => {
  await using net = createTestNetwork({ seed: 1 })
  const act = await scene(net)
  await act(most)
  await expect(act(most + 1)).rejects.toThrow(named)
})
