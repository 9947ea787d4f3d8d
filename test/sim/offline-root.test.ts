import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { type KeyRequest, openRootFile } from '../../node/identity/keys/ceremony.ts'
import { createTestNetwork, type TestNetwork, type TestNode } from '../support/network.ts'
import { auditTypes, keyFileOf, keyStates, move, served } from './keys-support.ts'
import { both, pair } from './support.ts'

async function takeOffline(net: TestNetwork, node: TestNode) {
  const path = join(net.folder, `${new URL(node.url).host}.root`)
  const file = await node.api.keys.exportRoot({})
  writeFileSync(path, JSON.stringify(file))
  await node.api.keys.dropRoot({ publicKey: file.root.publicKey })
  const root = await openRootFile(path, undefined)
  return ({ request }: { request?: KeyRequest | undefined }) => root.sign(request as KeyRequest)
}

test.each<[string, (node: TestNode) => ReturnType<typeof move>]>([
  ['a rotation', (node) => node.api.keys.rotate({ grace: '2s' })],
  ['a new root', (node) => node.api.keys.rotate({ root: true })],
  ['a move', (node) => move(node, 'new')],
])('%s waits for the offline root, across a restart, and applies once', async (_name, change) => {
  await using net = createTestNetwork({ seed: 19 })
  const { requester, worker, states } = await pair(net)
  const [address, before] = [worker.did, await served(net, worker)]
  const sign = await takeOffline(net, worker)
  const answer = await sign(await change(worker))
  await worker.restart()
  expect(await served(net, worker)).toEqual(before)

  await worker.api.keys.apply({ answer })
  await expect(worker.api.keys.apply({ answer })).rejects.toThrow('no change is waiting')
  await net.clock.advance(3000)
  await worker.restart()
  const after = await served(net, worker)
  expect(after.assertionMethod).toHaveLength(2)
  expect(after.assertionMethod).not.toEqual(before.assertionMethod)
  const { id } = await requester.delegate(address, 'echo', 'hi')
  await net.settle()
  expect(await states(id)).toEqual(both('completed'))
})

test('only the root that was exported is dropped, and then its secret is gone', async () => {
  await using net = createTestNetwork({ seed: 19 })
  const node = await net.join('node')
  const { publicKey } = (await node.api.keys.exportRoot({})).root
  await node.api.keys.rotate({ root: true })
  await expect(node.api.keys.dropRoot({ publicKey })).rejects.toThrow('changed since that export')
  await takeOffline(net, node)

  expect(Buffer.from(keyFileOf(node).keys.root.sealed, 'base64url')).toHaveLength(16)
  await expect(node.api.keys.exportRoot({})).rejects.toThrow('it is offline')
  expect((await auditTypes(node, /^key\./)).slice(-2)).toEqual(['key.root_exported', 'key.root_offline'])
})

test('an answer that is by another root, altered, partial or to an earlier request is refused', async () => {
  await using net = createTestNetwork({ seed: 19 })
  const { requester, worker } = await pair(net)
  const [sign, signOther] = [await takeOffline(net, worker), await takeOffline(net, requester)]
  const earlier = await sign(await worker.api.keys.rotate({}))
  const { request } = await worker.api.keys.rotate({})
  const redrafted = (changes: (draft: KeyRequest['drafts'][number]) => object) => ({
    request: request && { ...request, drafts: request.drafts.map((one) => ({ ...one, ...changes(one) })) },
  })
  const answer = await sign({ request })
  await expect(signOther({ request })).rejects.toThrow('holds the root')

  for (const wrong of [
    earlier,
    await signOther(redrafted(() => ({ rootKey: keyFileOf(requester).keys.root.publicKey }))),
    await sign(redrafted(({ document }) => ({ document: { ...document, service: [] } }))),
    await sign(redrafted(() => ({ created: '2040-01-01T00:00:00Z' }))),
    { ...answer, documents: answer.documents.slice(0, 1) },
  ]) {
    await expect(worker.api.keys.apply({ answer: wrong })).rejects.toThrow(
      'does not answer the latest request',
    )
  }
  await worker.api.keys.apply({ answer })
  expect(await keyStates(worker)).toEqual(['current', 'grace'])
})

test('a change that is refused leaves the waiting one as it is', async () => {
  await using net = createTestNetwork({ seed: 19 })
  const node = await net.join('node')
  const sign = await takeOffline(net, node)
  const answer = await sign(await node.api.keys.rotate({}))
  await expect(node.api.node.move({ url: 'https://nowhere.test' })).rejects.toThrow('does not lead')
  await expect(node.api.keys.deactivate({ did: 'did:web:other.test' })).rejects.toThrow('this node is')

  expect(await node.api.keys.apply({ answer })).toHaveProperty('graceUntil')
})

test('an answer is refused if a failed rotation has replaced its key', async () => {
  await using net = createTestNetwork({ seed: 19 })
  const node = await net.join('node')
  const sign = await takeOffline(net, node)
  const answer = await sign(await node.api.keys.rotate({}))
  node.store.failWrites()
  await expect(node.api.keys.rotate({})).rejects.toMatchObject({ code: 'unavailable' })
  await node.restart()

  await expect(node.api.keys.apply({ answer })).rejects.toThrow('has been replaced since')
})

test('a key that waited for a change which gave way to another is erased', async () => {
  await using net = createTestNetwork({ seed: 19 })
  const node = await net.join('node')
  const sign = await takeOffline(net, node)
  await node.api.keys.rotate({})
  expect(await keyStates(node)).toEqual(['current', 'waiting'])
  await node.api.keys.apply({ answer: await sign(await move(node, 'new')) })

  expect(await keyStates(node)).toEqual(['current'])
})

test('a new documentProof waits for the root, and the node serves on', async () => {
  await using net = createTestNetwork({ seed: 19 })
  const node = await net.join('node')
  const sign = await takeOffline(net, node)
  const before = await served(net, node)
  await node.restart({ documentProof: 'multibase' })
  expect(await served(net, node)).toEqual(before)
  await node.api.keys.apply({ answer: await sign(await node.api.keys.rotate({})) })

  expect((await served(net, node)).proof.proofValue).toMatch(/^z[1-9A-HJ-NP-Za-km-z]{86,88}$/)
})

test('an answer is refused once the document has changed under its request', async () => {
  await using net = createTestNetwork({ seed: 19 })
  const node = await net.join('node')
  const withRoot = keyFileOf(node)
  const sign = await takeOffline(net, node)
  const answer = await sign(await move(node, 'new'))
  writeFileSync(join(node.home, 'keys.json'), JSON.stringify(withRoot))
  await node.restart({ documentProof: 'multibase' })

  await expect(node.api.keys.apply({ answer })).rejects.toThrow('has changed since the request')
})
