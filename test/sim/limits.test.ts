// Each limit, set to just what a deed needs, and then to one less.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { createTestNetwork } from '../support/network.ts'
import { AGES } from './deeds/ages.ts'
import { CALLS } from './deeds/calls.ts'
import { CRAWLS } from './deeds/crawls.ts'
import { DELIVERIES } from './deeds/deliveries.ts'
import { HOSTING } from './deeds/hosting.ts'
import { SIZES } from './deeds/sizes.ts'
import { SPACES } from './deeds/spaces.ts'

const DEEDS = { ...SIZES, ...CALLS, ...AGES, ...SPACES, ...DELIVERIES, ...HOSTING, ...CRAWLS }

/** These are tried at their edge with real sockets or processes, or with a part of the node laid open. */
const ELSEWHERE = {
  'sim/artifacts': ['limits.artifact'],
  'sim/attachments': ['limits.freeSpace', 'attachments.transfers'],
  'core/listener': ['limits.openBytes', 'limits.connections', 'limits.requestTime'],
  'e2e/import-limits': ['limits.importRecords', 'limits.importSize'],
  'system/p2p-relay': ['hub.tenantCircuits', 'hub.tenantTraffic'],
}

test.for(Object.keys(DEEDS))(
  '%s lets through what just fits, and names itself for one more',
  async (name) => {
    const [section, member] = name.split('.') as [string, string]
    const attempt = async (less: number) => {
      await using net = createTestNetwork({ seed: 1 })
      await DEEDS[name]!(net, (needed, unit = '') => ({ [section]: { [member]: `${needed - less}${unit}` } }))
    }
    await attempt(0)
    const over = attempt(1)
    await expect(over).rejects.toThrow(name)
    // A value that the setting does not take would name it too.
    await expect(over).rejects.not.toMatchObject({ code: 'invalid_setting' })
  },
)

test('every limit of the manual is tried', () => {
  const table = readFileSync(new URL('../../docs/reference/settings.md', import.meta.url), 'utf8').split(
    '## Limits',
  )[1] as string
  const stated = [...table.matchAll(/^\| `([\w.]+)`/gm)].map(([, name]) => name)
  expect([...Object.keys(DEEDS), ...Object.values(ELSEWHERE).flat()].sort()).toEqual(stated.sort())
})
