// What would keep an offer from working, found before it is stored.
import { statSync } from 'node:fs'
import { formatSize } from '../../../config/units.ts'
import { canonicalize, type Json } from '../../../did/json.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'
import { compileSchema } from '../../../protocol/schema/index.ts'
import { ENVELOPE_RESERVE_BYTES } from '../../../protocol/task.ts'
import { lookUpUser } from '../handlers/workspace.ts'
import type { Offer } from '../offers.ts'
import type { Tasks } from '../tasks.ts'

// In the answer to anp.negotiate a schema lies this deep.
const SCHEMA_NESTING = 4

export async function checkCommand(handler: {
  cwd?: string | undefined
  user?: string | undefined
}): Promise<void> {
  if (process.platform === 'win32') {
    throw new Refusal('unsupported', 'commands need a POSIX shell', {
      hint: 'Use a webhook or pull offer, or WSL.',
    })
  }
  if (handler.cwd !== undefined && !statSync(handler.cwd, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Refusal('not_found', `the node has no folder ${handler.cwd}`, {
      hint: 'Name one that it has, with --cwd.',
    })
  }
  const uid = handler.user === undefined ? undefined : (await lookUpUser(handler.user)).uid
  if (uid !== undefined && process.getuid?.() !== 0) {
    throw new Refusal('forbidden', 'only a node that runs as root can run a command as another user', {
      hint: 'Leave out --user.',
    })
  }
}

export function checkOfferSchema(kind: string, schema: Json | undefined, maxDepth: number): void {
  if (schema === undefined) return
  try {
    canonicalize(schema, maxDepth - SCHEMA_NESTING)
    compileSchema(schema)
  } catch (error) {
    throw new Refusal('invalid_schema', `the ${kind} schema cannot be used: ${messageOf(error)}`)
  }
}

export function checkDescriptionFits(all: Offer[], { core, description }: Tasks): void {
  const { limits } = core.settings
  const room = Math.min(limits.description, limits.envelope)
  if (description.sizeWith(all.map(({ capability }) => capability)) + ENVELOPE_RESERVE_BYTES <= room) return
  throw new Refusal(
    'too_large',
    `with this offer the node's description would pass ${formatSize(room)} (limits.description)`,
    {
      hint: 'Shorten its schemas, or remove other offers.',
    },
  )
}
