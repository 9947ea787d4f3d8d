// What the store knows of each file.
import { hashText } from '../../did/digest.ts'
import { sortable } from '../core/store/store.ts'
import type { Exchange, FileFailure } from './attachments.ts'

export interface Row {
  size: number
  digest: string
  state: 'waiting' | 'here' | 'failed'
  error?: FileFailure
  holds: number
  /** Who pays for it, beside the node as a whole. */
  account?: string | undefined
  /** The principal that uploaded it. */
  by?: string | undefined
  /** When it is next looked at: an upload that nothing has claimed, or a peer's file that has not all come. */
  dueAt?: number | undefined
  /** How much had come when it was last looked at. */
  seen?: number
  waitMs?: number | undefined
  from?: Exchange & { attachmentId: string; uri: string; holder: string }
  shares?: (Exchange & { isAsked?: true })[]
}

export const ROW_PREFIX = 'attachment/'
export const DUE_PREFIX = 'attachment-due/'
/** Files to erase. An upload is noted here until it has a row, with its replica, so a crash loses track of none. */
export const TRASH_PREFIX = 'attachment-trash/'

export const isId = (text: string): boolean => /^[0-9a-f]{32}$/.test(text)
export const rowKey = (id: string): string => ROW_PREFIX + id
export const dueKey = (id: string, atMs: number): string => `${DUE_PREFIX}${sortable(atMs)}/${id}`
export const trashKey = (id: string): string => TRASH_PREFIX + id

const hashOf = ({ peer, messageId }: Exchange, attachmentId: string): string =>
  hashText(JSON.stringify([peer, messageId, attachmentId]))

/** Holds our id for a file that a peer names by its own. */
export const fromKey = (from: Exchange, attachmentId: string): string =>
  `attachment-from/${hashOf(from, attachmentId)}`

/** Holds that id for a while after the file has come and been released, for a sender that missed the answer. */
export const takenKey = (from: Exchange, attachmentId: string): string =>
  `attachment-taken/${hashOf(from, attachmentId)}`
