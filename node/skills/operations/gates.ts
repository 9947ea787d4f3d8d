import { z } from 'zod'
import { messageOf, quote, Refusal } from '../../../did/refusal.ts'
import { compileSchema } from '../../../protocol/schema/index.ts'
import { defineOperation, listOf, Paging, pageOf } from '../../core/api/operation.ts'
import { checkCommand } from '../../tasks/index.ts'
import { EVERY, Gates, type GatesRow, rowName } from '../gates.ts'
import { patternOf } from '../replay.ts'
import { keyOf, Named, type Skills } from '../skills.ts'

const Target = {
  ...Named,
  name: z.union([z.literal(EVERY), Named.name]).describe('`*` is every one of the kind'),
}
const Row = z.object({ space: z.string(), key: z.string(), gates: Gates })

function checkCases({ replay }: Gates): void {
  for (const { name, expect } of replay?.cases ?? []) {
    try {
      if (expect.matches !== undefined) patternOf(expect.matches)
      if (expect.schema !== undefined) compileSchema(expect.schema)
    } catch (error) {
      throw new Refusal('invalid_schema', `the case ${quote(name)} cannot be used: ${messageOf(error)}`)
    }
  }
}

export const gateOperations = {
  'gates.set': defineOperation({
    route: 'POST /v1/gates',
    summary:
      'Set the commands and the replay suite that candidates must pass. Results under the earlier ones are void',
    scope: 'admin',
    input: z.strictObject({ ...Target, gates: Gates }),
    output: Row,
    async handle({ space, gates, ...named }, { principal }, skills: Skills) {
      checkCases(gates)
      await checkCommand(gates)
      const row: GatesRow = { space, key: keyOf(named), gates }
      await skills.core.transact((work) => {
        work.put(skills.gates.keyOf(rowName(space, row.key)), row)
        const { validate, replay } = gates
        const facts = { commands: validate.length, cases: replay?.cases.length, threshold: replay?.threshold }
        work.audit('gates.set', { space, key: row.key, ...facts, by: principal.name })
      })
      return row
    },
  }),

  'gates.list': defineOperation({
    route: 'GET /v1/gates',
    summary: 'List the gates of roles and skills',
    scope: 'admin',
    input: z.strictObject(Paging),
    output: listOf(Row),
    handle: (paging, _asker, { gates }: Skills) =>
      pageOf(gates.all(), ({ space, key }) => rowName(space, key), paging),
  }),

  'gates.remove': defineOperation({
    route: 'POST /v1/gates/remove',
    summary: 'Remove them',
    scope: 'admin',
    input: z.strictObject(Target),
    output: Row,
    handle: ({ space, ...named }, { principal }, { core, gates }: Skills) =>
      core.transact(async (work) => {
        const place = gates.keyOf(rowName(space, keyOf(named)))
        const row = await work.get<GatesRow>(place)
        if (row === undefined)
          throw new Refusal('not_found', `${keyOf(named)} has no gates in ${space}`, {
            hint: `See "anp-node ${named.kind} gates".`,
          })
        work.delete(place)
        work.audit('gates.removed', { space, key: row.key, by: principal.name })
        return row
      }),
  }),
}
