import { z } from 'zod'
import { formatSize } from '../../config/units.ts'
import { isObject, parseJson } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { readShape } from '../../protocol/shape.ts'
import { IMPORTER } from '../../protocol/spaces/record.ts'
import { defineOperation, Flag } from '../core/api/operation.ts'
import { finishErasing, InSpace, requireWriter, type Spaces, spaceNamed } from '../spaces/index.ts'
import { Importer, type Order } from './importer.ts'
import { Imported, Incoming, Tombstone } from './wire.ts'

const MAX_DEPTH = 100

export interface Formats {
  spaces: Spaces
  /** By space, for as long as an import runs. */
  progress: Map<string, { done: number; total: number }>
}

/** Ends the write that a dry run has filled. */
class Rehearsed extends Error {
  readonly result: Imported

  constructor(result: Imported) {
    super('a dry run')
    this.result = result
  }
}

async function readLines({ core }: Spaces, chunks: AsyncIterable<Uint8Array>): Promise<Order['lines']> {
  const { importRecords, importSize } = core.settings.limits
  const lines: Order['lines'] = []
  let [pending, bytes] = [[] as Uint8Array[], 0]
  const end = (): void => {
    const line = Buffer.concat(pending)
    pending = []
    if (line.length < 2) return
    const [json, what] = [parseJson(line, MAX_DEPTH), `line ${lines.length + 1}`]
    lines.push(
      isObject(json) && 'tombstone' in json
        ? { tombstone: readShape(Tombstone, json.tombstone, what) }
        : readShape(Incoming, json, what),
    )
  }
  const checkRoom = (): void => {
    if (bytes <= importSize && lines.length <= importRecords) return
    const most =
      bytes > importSize
        ? `${formatSize(importSize)} of records (limits.importSize)`
        : `${importRecords} records (limits.importRecords)`
    throw new Refusal('too_large', `an import takes up to ${most}`, {
      hint: 'Split it, or raise the limit and give the node more memory.',
    })
  }
  for await (const chunk of chunks) {
    let from = 0
    for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, from)) {
      pending.push(chunk.subarray(from, at))
      end()
      from = at + 1
    }
    pending.push(chunk.subarray(from))
    bytes += chunk.length
    checkRoom()
  }
  end()
  checkRoom()
  return lines
}

export function addImportRoute({ spaces, progress }: Formats): void {
  const { core, queue } = spaces
  core.api.addBytes('transfers.import', {
    route: 'PUT /v1/import',
    summary:
      'Import records, all or none. Each line is {key, content, history?, isRemoved?, isLocal?} or {tombstone: {key, reason}}',
    scope: 'admin',
    input: z.strictObject({
      space: InSpace,
      format: z
        .string()
        .regex(/^[a-z0-9-]{1,40}$/)
        .default('records')
        .describe("It becomes part of the writer's name"),
      origin: z
        .string()
        .max(4096)
        .default('')
        .describe('What tells this source from others, for the keys that are local to one'),
      isOriginChosen: Flag,
      dryRun: Flag,
    }),
    output: Imported,
    async receive({ space: name, format, origin, isOriginChosen, dryRun }, principal, { chunks }) {
      core.intake.check()
      const space = spaceNamed(name)
      const lines = await readLines(spaces, chunks)
      const order: Order = {
        principal,
        lines,
        author: { writer: IMPORTER + format, trust: 'imported' },
        origin: { name: origin, isChosen: isOriginChosen },
        isDry: dryRun,
        signal: core.jobs.signal,
        onProgress: (done) => void progress.set(name, { done, total: lines.length }),
      }
      try {
        const result = await queue.runAlone(space, async (turn) => {
          requireWriter(core, name, turn.state, 'import into it')
          const made = await new Importer(spaces, turn, order).run()
          if (dryRun) throw new Rehearsed(made)
          const { review, remarks: _remarks, wants: _wants, ...counts } = made
          turn.work.audit('space.imported', {
            space: name,
            format,
            ...counts,
            review: review.length,
            by: principal.name,
          })
          return made
        })
        if (result.forgotten > 0) await finishErasing(spaces, space)
        return result
      } catch (error) {
        if (error instanceof Rehearsed) return error.result
        throw error
      } finally {
        progress.delete(name)
      }
    },
  })
}

export const importOperations = {
  'transfers.progress': defineOperation({
    route: 'GET /v1/import',
    summary: "How far a space's import is. Both are 0 while none runs",
    scope: 'admin',
    input: z.strictObject({ space: InSpace }),
    output: z.object({ done: z.number(), total: z.number() }),
    handle: ({ space }, _asker, { progress }: Formats) => progress.get(space) ?? { done: 0, total: 0 },
  }),
}
