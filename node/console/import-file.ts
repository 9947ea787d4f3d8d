import { execFile } from 'node:child_process'
import { mkdir, mkdtemp, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { z } from 'zod'
import { formatSize } from '../../config/units.ts'
import { Refusal, type RefusalCode } from '../../did/refusal.ts'
import { safeFileName } from '../../protocol/file-name.ts'
import { STATUSES } from '../../protocol/formats/loss.ts'
import type { ByteRoute } from '../core/api/bytes.ts'
import { Flag } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import { GrowingFile } from '../core/disk.ts'
import type { Sessions } from './sessions.ts'

const MAIN = new URL(
  import.meta.url.endsWith('.ts') ? '../../dist/cli/main.js' : '../../cli/main.js',
  import.meta.url,
)
// What the command reads at most.
const MAX_BYTES = 2 ** 30

const Input = z.strictObject({
  name: z.string().min(1).max(255).describe("The file's name, by which a later import of it is known"),
  space: z.string().default('default'),
  format: z.string().optional().describe('Without it, the format is detected'),
  encoding: z.string().optional(),
  publisher: z.string().optional().describe('A DID whose pack is taken'),
  dryRun: Flag,
})

const ImportReport = z.looseObject({
  format: z.string(),
  space: z.string(),
  dryRun: z.boolean(),
  created: z.number(),
  revised: z.number(),
  unchanged: z.number(),
  refused: z.number(),
  review: z.array(z.object({ key: z.string(), id: z.string().optional() })),
  loss: z.array(
    z.object({
      path: z.string(),
      status: z.enum(STATUSES),
      reason: z.string(),
      action: z.string(),
      count: z.number(),
    }),
  ),
})
export type ImportReport = z.output<typeof ImportReport>

async function* bounded(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let size = 0
  for await (const chunk of chunks) {
    if ((size += chunk.length) > MAX_BYTES)
      throw new Refusal('too_large', `the file is larger than ${formatSize(MAX_BYTES)}`, {
        hint: 'Import a part of it at a time.',
      })
    yield chunk
  }
}

function readAnswer(text: string): ImportReport {
  let answer: ImportReport & { error?: { code: RefusalCode; message: string; hint?: string } }
  try {
    answer = JSON.parse(text) as typeof answer
  } catch {
    throw new Refusal('internal', 'the process that reads the file ended early', {
      hint: 'Run "anp-node import FILE", which says why. An import is whole or absent.',
    })
  }
  if (answer.error === undefined) return answer
  throw new Refusal(answer.error.code, answer.error.message, { hint: answer.error.hint })
}

/** It runs `anp-node import`, since the process that holds the keys parses no foreign file. */
export function importFile(core: Core, sessions: Sessions): ByteRoute<typeof Input> {
  const { home, api, jobs } = core
  return {
    route: 'PUT /v1/import/file',
    summary: "Import a file or a ZIP of another tool's, all or nothing, and give its loss manifest",
    scope: 'admin',
    input: Input,
    output: ImportReport,
    async receive({ name: given, dryRun, ...options }, principal, { chunks }) {
      await mkdir(home.work, { recursive: true, mode: 0o700 })
      const cwd = await mkdtemp(join(home.work, 'import-'))
      const [name, token] = [safeFileName(given), sessions.lend(principal)]
      try {
        const file = new GrowingFile(core, join(cwd, name))
        await file.empty()
        await file.append(bounded(chunks))
        const flags = Object.entries({ ...options, origin: `upload:${name}` }).map(
          ([flag, value]) => `--${flag}=${value}`,
        )
        const args = [
          fileURLToPath(MAIN),
          'import',
          '--json',
          ...flags,
          ...(dryRun ? ['--dry-run'] : []),
          `./${name}`,
        ]
        const how = {
          cwd,
          env: { ANP_API_URL: api.url, ANP_TOKEN: token },
          signal: jobs.signal,
          maxBuffer: MAX_BYTES / 4,
        }
        return readAnswer(
          await new Promise((resolve) =>
            execFile(process.execPath, args, how, (_error, stdout) => resolve(stdout)),
          ),
        )
      } finally {
        sessions.end(token)
        await rm(cwd, { recursive: true, force: true })
      }
    },
  }
}
