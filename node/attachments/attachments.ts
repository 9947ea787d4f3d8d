import { z } from 'zod'
import type { Json, JsonObject } from '../../did/json.ts'
import type { Manifest } from '../../protocol/attachment.ts'
import { Digest } from '../../protocol/shape.ts'
import type { Download } from '../core/api/bytes.ts'
import type { Principal } from '../core/api/operation.ts'
import type { Work } from '../core/work.ts'

/** The account of all callers whom only `anyone` admits. Any other account is a DID. */
export const STRANGERS = 'strangers'

/** What `PUT /v1/attachments` answers. */
export const Uploaded = z.object({ id: z.string(), digest: Digest, size: z.number() })
export type Uploaded = z.output<typeof Uploaded>

/** How an operation's input names an upload. */
export const FileInput = z.strictObject({
  id: z.string().max(64).describe('What PUT /v1/attachments answered'),
  name: z.string().max(1024),
  mediaType: z.string().max(256).optional(),
})
export type FileInput = z.output<typeof FileInput>

/**
 * A file that a feature holds, as plain JSON for its record. The name and media type are safe, and the names that one
 * call gives differ. The id is this node's alone: equal bytes are never shared, so knowing a digest opens nothing.
 */
export const StoredFile = Uploaded.extend({ name: z.string(), mediaType: z.string() })
export type StoredFile = z.output<typeof StoredFile>

/** The exchange that a file belongs to. Both sides must give the same `messageId`; a task gives its wire id. */
export interface Exchange {
  peer: string
  messageId: string
}

export interface Expected extends Exchange {
  account: string
  holder: string
  /** Set where the feature has held the sizes to a limit of its own, in place of `attachments.size`. */
  hasOwnLimit?: boolean
  /** How long nothing may come before a file is given up, in place of `attachments.wait`. */
  waitMs?: number | undefined
}

/** A file that a feature keeps by itself. `id` is the `attachment_id` by which the peer knows it. */
export interface OwnFile extends Uploaded {
  path: string
}

export interface Lent {
  path: string
  size: number
  /** Asked before each chunk. It throws once the peer may no longer have the file. */
  check: () => Promise<unknown>
}

/** Asked at each download with a ticket that names it. It refuses what the peer may not have. */
export type Lender = (peer: string, claim: Json) => Promise<Lent>

export interface FileFailure {
  code: string
  message: string
}

export interface FileProgress {
  /** `waiting` until it is whole, checked and synced. A file that has been released is `gone`. */
  state: 'waiting' | 'here' | 'failed' | 'gone'
  /** Of a peer's file, how much has come. Of our own, how much the peer is known to have taken. */
  bytes: number
  /** Why it failed, or else what holds it up just now. */
  error?: FileFailure | undefined
}

/** Runs in the `Work` that settles an expected file, so it may be run again and must only fill that. */
export type OnSettled = (work: Work, holder: string, failure: FileFailure | undefined) => Promise<void> | void

/** How the uploads of a handler's token are tied to its attempt, which is named by its lease. */
export interface Attempts {
  /** The files that go when it ends. */
  inputsOf(lease: string): readonly StoredFile[] | undefined
  /** Runs in the `Work` that stores an upload, and refuses it if the attempt is over. */
  adopt(work: Work, lease: string, id: string): Promise<void>
}

/**
 * Files that travel beside envelopes. The sender `claim`s uploads and `share`s them, which gives the manifests for its
 * envelope. The receiver admits that envelope by its own rules and `expect`s the manifests; nothing else lets a peer
 * store a byte. Then whoever can dial moves them: the sender by `push`, or the receiver by `fetch`. Each side ends with
 * `release`.
 */
export interface Attachments {
  /** Begins its work in the background. */
  start(): void

  /**
   * Stores bytes of this node's, as `PUT /v1/attachments` does. Unless they are claimed, they are erased after a day.
   * `by` is the name of the principal that may claim them. `account` pays for them, where a peer caused them. The files
   * in `replaces` are about to be released, so their room counts as free.
   */
  receive(
    bytes: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
    options?: {
      by?: string | undefined
      account?: string | undefined
      replaces?: readonly StoredFile[] | undefined
    },
  ): Promise<Uploaded>
  /** Holds uploads. A principal may name only its own; leave it out for what the feature itself received. */
  claim(work: Work, inputs: readonly FileInput[], by?: Principal): Promise<StoredFile[]>
  /** Ends one `claim` or `expect`. With the last, transfers stop, the quota is given back and the bytes are erased. */
  release(work: Work, files: readonly Pick<StoredFile, 'id'>[]): Promise<void>
  /** Erases those of these uploads that are still there, and that nothing holds. */
  discard(work: Work, ids: readonly string[]): Promise<void>
  serveAttempts(attempts: Attempts): void
  /** Refuses as `too_large` a file for which the account could never have room. */
  checkCanFit(account: string, size: number): void

  /** Lets one peer fetch held files until they are released. Doing so again changes nothing. */
  share(work: Work, files: readonly StoredFile[], to: Exchange): Promise<Manifest[]>
  /** Gives that peer no more tickets for them. */
  unshare(work: Work, files: readonly StoredFile[], to: Exchange): Promise<void>
  /** What `share` answers, with no effect. */
  manifestOf(file: StoredFile): Manifest

  /**
   * Holds a place for each of a peer's files, in order, and takes their sizes from the account's quota. It refuses
   * with `too_large`, or with the retryable `rate_limited` or `unavailable`. `holder` comes back in `onSettled`, and
   * its first segment, such as `task/`, says whose it is.
   */
  expect(work: Work, manifests: readonly Manifest[], from: Expected): Promise<StoredFile[]>
  /**
   * Each is told once of every expected file: that it is here, or has failed for good (`digest_mismatch`, the
   * sender's refusal, or `expired` when nothing came for `attachments.wait`).
   */
  readonly onSettled: OnSettled[]
  /** Whether all are here. Given a `Work`, it counts what that has settled. */
  areHere(files: readonly Pick<StoredFile, 'id'>[], work?: Work): Promise<boolean>

  /**
   * These move files, resuming from what the receiver has, and try again with back-off for as long as a failure may
   * pass. They resolve once the receiver has every file checked and synced, at once if it already has, so call them
   * again after a restart. They reject with a `Refusal` that is final, or with `interrupted` when the signal aborts or
   * the node stops. `push` needs the peer to have expected the files; `fetch` needs them expected here.
   */
  push(files: readonly (StoredFile | OwnFile)[], to: Exchange, signal?: AbortSignal): Promise<void>
  fetch(
    files: readonly Pick<StoredFile, 'id'>[],
    signal?: AbortSignal,
    askTicket?: () => Promise<Json>,
  ): Promise<void>
  progress(file: Pick<StoredFile, 'id'>): Promise<FileProgress>

  /** For a feature's own route, once it has authorised the caller. It refuses a file that is not here. */
  read(file: Pick<StoredFile, 'id'>): Promise<Download>
  /** Copies a file that is here to a new path, which the caller may then change. */
  copyTo(file: Pick<StoredFile, 'id'>, path: string): Promise<void>

  // For a feature that keeps files by itself, under rules of its own. It gives out tickets by its own method, which
  // the other side's `askTicket` calls.
  readonly lenders: Map<string, Lender>
  ticketFor(pass: { id: string; peer: string; lender: string; claim: Json }): JsonObject
  /** Resolves once the bytes of a file that has been released are off the disk. */
  erased(file: Pick<StoredFile, 'id'>): Promise<void>
  /** Where a file lies while it is held. It must not be changed. */
  pathOf(file: Pick<StoredFile, 'id'>): string
}
