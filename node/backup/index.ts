import { z } from 'zod'
import { defineOperation } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import { Table } from '../core/store/table.ts'
import type { Identity } from '../identity/index.ts'
import { dump } from './dump.ts'
import { encodeFrames, type Frame } from './frames.ts'

export { carryOver } from './carry-over.ts'
export { clear, copyBlobs, copyStore, removeStrays } from './content.ts'
export { type Belongings, dump } from './dump.ts'
export { interruptTasks, openEpoch } from './epoch.ts'
export { type Passphrases, readBackup, writeBackup } from './file.ts'
export { decodeFrames, type Header } from './frames.ts'
export { loadFrames, type Summary } from './load.ts'
export { forgetAgain, revokeAgain, takeOthers } from './spaces.ts'

const CONFIRM = 'Revoke again whatever was revoked since, then run "anp-node restore confirm".'

export const backupOperations = {
  'restore.confirm': defineOperation({
    route: 'POST /v1/restore/confirm',
    summary: 'Put the grants and status lists of a restored node back in force',
    scope: 'admin',
    input: z.strictObject({}),
    output: z.object({ confirmed: z.boolean().describe('False if nothing was suspended') }),
    async handle(_input, { principal }, { suspension, transact }: Core) {
      if (!suspension.isOn) return { confirmed: false }
      await transact((work) => {
        suspension.end(work)
        work.audit('restore.confirmed', { by: principal.name })
      })
      return { confirmed: true }
    },
  }),
}

export async function addBackup({ core, examiners }: Identity): Promise<void> {
  const { api, suspension, troubles, meters, transact, clock } = core
  const last = new Table<number>('backup/')
  await last.load(core.store)
  async function* audited(by: string): AsyncGenerator<Frame> {
    await transact((work) => work.audit('backup.read', { by }))
    yield* dump(core, clock.now())
    await transact((work) => work.put(last.keyOf('last'), work.now))
  }
  api.add(backupOperations, core)
  api.addBytes('backup.read', {
    route: 'GET /v1/backup',
    summary:
      'All that the node holds, with its keys sealed and nothing else encrypted. "anp-node backup" makes a file of it',
    scope: 'admin',
    input: z.strictObject({}),
    send: async (_input, { name }) => ({ size: undefined, chunks: encodeFrames(audited(name)) }),
  })
  meters.gauge(
    'last_backup_timestamp_seconds',
    'When a backup was last read to its end',
    [],
    () => (last.get('last') ?? 0) / 1000,
  )
  const suspended = (): string | undefined =>
    suspension.since &&
    `it was restored from a backup of ${suspension.since}, and its grants and status lists are suspended`
  troubles.push(() => suspended() && `${suspended()}. ${CONFIRM}`)
  examiners.push(() =>
    suspension.isOn
      ? [{ name: 'restore', status: 'fail', message: suspended() as string, hint: CONFIRM }]
      : [],
  )
}
