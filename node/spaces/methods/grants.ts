import { z } from 'zod'
import type { JsonObject } from '../../../did/json.ts'
import { MaxBytes, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { defineMethod } from '../../core/gate/method.ts'
import { endingOf } from '../grants/book.ts'
import { fitting } from '../room.ts'
import type { Spaces } from '../spaces.ts'

/** The caller's own live grants, the latest first. To a stranger that is none, whatever the node keeps. */
export const grants = defineMethod({
  name: 'anpnode.space.grants',
  profile: SPACE_PROFILE,
  input: z.object({ max_bytes: MaxBytes }),
  changesState: false,
  handle({ caller, input }, work, { core, grants: book, peers }: Spaces) {
    const live = (peers.isBlocked(caller.did) ? [] : book.with(caller.did, 'given'))
      // The grant of a task comes with that task.
      .filter((row) => endingOf(row, work.now) === undefined && (!row.grant.task || row.grant.parent))
      .map(({ grant }) => grant)
      .sort((a, b) => Date.parse(b.issuedAt) - Date.parse(a.issuedAt))
    return { grants: fitting(core, input.max_bytes, live) as JsonObject[] }
  },
})
