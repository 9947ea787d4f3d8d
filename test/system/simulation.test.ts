import { spawn } from 'node:child_process'
import { expect, test } from 'vitest'
import { FAULTS } from '../simulation/faults.ts'
import { bundle } from '../support/bundle.js'
import { finished } from '../support/processes.ts'

const run = (...args: string[]) => finished(spawn(process.execPath, args))
const totalsIn = (stdout: string) => JSON.parse(stdout.trim().split('\n').at(-1) as string)

test('the six promises hold for 100 seeds, in which each kind of deed is done and each kind of fault happens', async () => {
  const { status, stdout } = await run(await bundle('simulation', 'sound'), '--seeds', '100')
  expect(status, stdout).toBe(0)
  const faults = [
    'loss',
    'duplicate',
    'reordering',
    'alteration',
    'partition',
    'crash',
    'failing disk',
    'clock jump',
    'rotation',
    'new root',
    'credential revoked',
    'grant revoked',
  ]
  const deeds = [
    'completed',
    'answer',
    'cancel',
    'rating',
    'confirm',
    'message',
    'read',
    'write',
    'forget',
    'handoff',
    'import',
    'pairing',
    'approval',
    'intruder',
    'service completed',
    'crawl',
    'withdrawal',
    'search',
    'restore',
    'restore confirmed',
  ]
  expect(Object.keys(totalsIn(stdout))).toEqual(expect.arrayContaining([...faults, ...deeds]))
})

test('a seed replays exactly, in another process and after other seeds', async () => {
  const program = await bundle('simulation', 'replay')
  const digests = async (from: number) =>
    (await run(program, '--from', `${from}`, '--seeds', `${13 - from}`, '--digests')).stdout
      .split('\n')
      .slice(0, -2)
  const [first, second] = await Promise.all([digests(1), digests(4)])
  expect(new Set(first.map((line) => line.split(' ').at(-1))).size).toBe(12)
  expect(second).toEqual(first.slice(3))
})

// Few seeds meet these, so the search begins at one that did. If a change gives that another course, it goes on from there.
const FIRST_SEEDS: Record<string, number> = {
  'an answer before its sync': 19,
  'a document that is cached for ever': 87,
  'a restore that revives a grant': 19,
  'a service that is called again after a lost answer': 173,
}

test.for(Object.keys(FAULTS))('the simulation catches %s', async (name) => {
  const [promise, ...change] = FAULTS[name]!
  const { stdout } = await run(
    await bundle('simulation', 'faulty', change),
    '--from',
    `${FIRST_SEEDS[name] ?? 1}`,
    '--seeds',
    '500',
    '--until',
    promise,
  )
  expect(stdout).toContain(`breaks ${promise}:`)
})
