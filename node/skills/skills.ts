import { z } from 'zod'
import { Kind } from '../../protocol/skill.ts'
import { RecordKey } from '../../protocol/spaces/record.ts'
import type { Core } from '../core/core.ts'
import type { Serial } from '../core/serial.ts'
import type { Table } from '../core/store/table.ts'
import { InSpace, type Spaces } from '../spaces/index.ts'
import type { Tasks } from '../tasks/index.ts'
import type { Governed } from './active.ts'
import type { GatesRow } from './gates.ts'

/** The parts of this feature, as each of them sees the others. */
export interface Skills {
  core: Core
  spaces: Spaces
  tasks: Tasks
  /** They lie outside the spaces, where no agent, peer, restore or handoff can change them. */
  gates: Table<GatesRow>
  governed: Governed
  /** One candidate's commands run at a time. */
  runs: Serial
}

/** The members by which an operation names a role or skill. */
export const Named = {
  space: InSpace,
  kind: Kind.default('skill'),
  name: z
    .string()
    .refine(
      (name) => RecordKey.safeParse(`skill/${name}`).success,
      'must be lower-case words with hyphens, such as my-skill',
    ),
}

export const keyOf = ({ kind, name }: { kind: string; name: string }): string => `${kind}/${name}`
