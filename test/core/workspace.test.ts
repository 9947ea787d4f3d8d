import { existsSync, mkdtempSync, rmSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { locateHome } from '../../config/home.ts'
import { createWorkspace } from '../../node/tasks/handlers/workspace.ts'

vi.mock('node:fs/promises', async (original) => {
  const real = await original<typeof import('node:fs/promises')>()
  return { ...real, open: vi.fn(real.open) }
})

test('a workspace that cannot be handed to its user leaves no open file and no folder', async () => {
  const home = mkdtempSync(join(tmpdir(), 'anp-workspace-'))
  onTestFinished(() => rmSync(home, { recursive: true }))
  const fill = vi.fn(async (_path: string) => {})
  await expect(createWorkspace(locateHome(home, {}), '', { uid: -2, gid: -2 }, fill)).rejects.toThrow('uid')
  expect(vi.mocked(open).mock.settledResults).toMatchObject([{ value: { fd: -1 } }])
  expect(existsSync(fill.mock.calls[0]![0])).toBe(false)
})
