import { expect } from 'vitest'
import type { Context } from './context.ts'

export async function callTransfers({ worker: node, call }: Context) {
  const space = 'leaving'
  await node.client.memory.add({ space, body: 'Ann keeps bees' })
  await call(node, 'transfers.progress')
  const { through } = await call(node, 'transfers.begin', '', { space })
  expect((await call(node, 'transfers.records', '', { space, through, history: true })).items).toHaveLength(1)
  await call(node, 'transfers.sign', '', { space, checksums: '0'.repeat(64), records: 1, tombstones: 0 })
}
