// The three ways to read under a grant. They differ only in which records they find.
import type { z } from 'zod'
import type { Json, JsonObject } from '../../../did/json.ts'
import {
  GetBody,
  ListBody,
  type RecordsAnswer,
  SearchBody,
  SPACE_PROFILE,
} from '../../../protocol/spaces/wire.ts'
import { defineMethod, type Method } from '../../core/gate/method.ts'
import { admit } from '../grants/access.ts'
import type { GrantRow } from '../grants/book.ts'
import { getShared, listShared, searchShared } from '../shared.ts'
import type { Space } from '../space.ts'
import type { Spaces } from '../spaces.ts'

function defineRead<Input extends { grant: string; credentials?: Json[] | undefined }>(
  how: string,
  input: z.ZodType<Input>,
  find: (spaces: Spaces, space: Space, input: Input, row: GrantRow) => Promise<RecordsAnswer>,
): Method<Input, Spaces, JsonObject> {
  return defineMethod({
    name: `anpnode.space.${how}`,
    profile: SPACE_PROFILE,
    input,
    changesState: false,
    async handle(call, work, spaces: Spaces) {
      const { space, row } = await admit(spaces, work, call, 'read')
      const answer = await find(spaces, space, call.input, row)
      // Not the query, which may quote what is later forgotten. The answer leaves only once this is on disk.
      const records = answer.records.map(({ key, revision }) => ({ key, revision }))
      const facts = { space: space.name, peer: call.caller.did, grant: row.id, task: row.grant.task }
      work.audit('memory.read', { ...facts, how, records })
      return answer as JsonObject
    },
  })
}

export const search = defineRead('search', SearchBody, searchShared)
export const list = defineRead('list', ListBody, listShared)
export const get = defineRead('get', GetBody, (spaces, space, { key }, { grant }) =>
  getShared(spaces, space, key, grant.actions),
)
