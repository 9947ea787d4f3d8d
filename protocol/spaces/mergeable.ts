import { z } from 'zod'
import { AnyJson } from '../shape.ts'

/** The one media type whose records merge. Automerge has registered none, so this name is ours. */
export const AUTOMERGE = 'application/vnd.automerge'

/** Automerge's own binary form: a saved document, or changes one after another. */
export const AutomergeBytes = z.base64('must be base64')

const Path = z.array(z.string().min(1).max(256)).max(32).describe('Member names, from the top down')

/** What one person means to change. Paths lead through objects only, since a place in a list shifts as others edit. */
export const Edit = z.discriminatedUnion('op', [
  /** Of an object or list that is there already, only what differs is changed. */
  z.strictObject({ op: z.literal('set'), path: Path, value: AnyJson }),
  z.strictObject({ op: z.literal('unset'), path: Path.min(1) }),
  /** To the end of a list. */
  z.strictObject({ op: z.literal('add'), path: Path.min(1), value: AnyJson }),
  /** Each item of a list that equals the value. */
  z.strictObject({ op: z.literal('drop'), path: Path.min(1), value: AnyJson }),
])
export type Edit = z.output<typeof Edit>
