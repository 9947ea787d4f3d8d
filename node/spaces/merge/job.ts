import type { JsonObject } from '../../../did/json.ts'
import type { Edit } from '../../../protocol/spaces/mergeable.ts'

/** Bytes are in base64. The three are applied in this order, to an empty document if none is given. */
export interface MergeJob {
  document?: string | undefined
  /** Each holds changes, or a whole document. */
  changes?: string[] | undefined
  edits?: Edit[] | undefined
}

export interface Merged {
  document: string
  /** The document's value, as plain JSON. */
  body: JsonObject
  /** The changes that the edits came to. It is empty if they changed nothing. */
  made: string
  /** Whether the document has changes that the given one lacked. */
  isChanged: boolean
  /** Some of `changes` build on others that are not there. Those are in neither `document` nor `body`. */
  isIncomplete: boolean
}
