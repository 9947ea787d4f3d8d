import { expect, test } from 'vitest'
import { logKey } from '../../node/core/store/store.ts'
import { createTestNetwork } from '../support/network.ts'
import { pair } from './support.ts'

type Disk = Map<string, string>

const [THIRD, FOURTH] = [logKey('audit', 3), logKey('audit', 4)]
const FIRST_SEAL = 'audit-seal/0000000000000001'
const read = (disk: Disk, key: string) => disk.get(key) as string

function swap(disk: Disk) {
  const third = read(disk, THIRD)
  disk.set(THIRD, read(disk, FOURTH)).set(FOURTH, third)
}

test.each<[string, (disk: Disk) => unknown, string]>([
  [
    'an edited entry',
    (disk) => disk.set(THIRD, read(disk, THIRD).replace('echo', 'ohce')),
    'entry 3 was changed',
  ],
  ['a removed entry', (disk) => disk.delete(THIRD), 'entry 3 is missing'],
  ['reordered entries', swap, 'entry 3 was changed or moved'],
  ['a removed seal', (disk) => disk.delete(FIRST_SEAL), 'the seal of entry 1 is missing'],
  [
    'an edited seal',
    (disk) => disk.set(FIRST_SEAL, read(disk, FIRST_SEAL).replace('"head":"', '$&x')),
    'the seal',
  ],
])('audit verify finds %s', async (_name, damage, message) => {
  await using net = createTestNetwork({ seed: 8 })
  const { worker, delegate } = await pair(net)
  await delegate()
  await net.clock.advance(2000)
  await worker.restart()

  expect(await worker.api.audit.verify()).toMatchObject({
    valid: true,
    entries: worker.keys('log/audit/').length,
  })
  damage(worker.disk)
  expect(await worker.api.audit.verify()).toMatchObject({
    valid: false,
    error: { message: expect.stringContaining(message) },
  })
})
