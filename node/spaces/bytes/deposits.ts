// The owner's side of writing an artifact. Its bytes are pushed as an attachment, screened, and then may be named.
import { formatSize } from '../../../config/units.ts'
import { hashText } from '../../../did/digest.ts'
import { Refusal, type RefusalCode } from '../../../did/refusal.ts'
import type { DepositBody } from '../../../protocol/spaces/wire.ts'
import { type FileFailure, STRANGERS, type StoredFile } from '../../attachments/index.ts'
import { untilWritten } from '../../core/bell.ts'
import type { BlobInfo } from '../../core/blobs.ts'
import { Coalescer } from '../../core/coalesce.ts'
import type { Call } from '../../core/gate/method.ts'
import { readJson } from '../../core/store/store.ts'
import { Table } from '../../core/store/table.ts'
import type { Work } from '../../core/work.ts'
import { admit, findLapse, readChain, requireChain } from '../grants/access.ts'
import { type GrantRow, usageKey } from '../grants/book.ts'
import { readForgotten } from '../indexes.ts'
import { type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import type { Turn } from '../turn.ts'
import { manifestOf } from './manifest.ts'
import { screen } from './screen.ts'

interface Deposit {
  name: string
  space: string
  peer: string
  grant: string
  /** The counter that has been charged its size. */
  usage: string
  size: number
  account: string
  state: 'awaited' | 'screening'
  file: { id: string; digest: string }
}

/** How a deposit ended. It names no digest, since it may outlast the record. */
interface Ended {
  error?: FileFailure | undefined
}

type Place = { attachment_id: string; message_id: string }

const HOLDER = 'artifact-deposit/'
// Shorter than the day for which bytes that no record names are kept.
const REMEMBERED_MS = 6 * 3_600_000
const MAX_OPEN = 256
const PATIENCE_MS = 2000
/** About what a commit takes, which must still fit under the grant. */
const RECORD_BYTES = 8000

const nameOf = ({ sid }: Space, peer: string, digest: string): string => hashText(`${sid} ${peer} ${digest}`)

const endedKey = (name: string): string => `artifact-deposited/${name}`

export class Deposits {
  readonly table = new Table<Deposit>(HOLDER)
  readonly #spaces: Spaces
  readonly #screenings = new Coalescer<void>()

  constructor(spaces: Spaces) {
    this.#spaces = spaces
    spaces.attachments.onSettled.push(async (work, holder, failure) => {
      const row = holder.startsWith(HOLDER) ? await work.get<Deposit>(holder) : undefined
      if (row === undefined) return
      if (failure === undefined) work.put(holder, { ...row, state: 'screening' })
      else await this.#end(work, row.name, failure)
    })
  }

  start(): void {
    const { core, grants } = this.#spaces
    const notice = (row: Deposit | undefined): void => {
      if (row?.state === 'screening')
        core.jobs.run('artifacts', () => this.#screenings.run(row.name, () => this.#store(row)))
    }
    this.table.onChange(notice)
    this.table.all().forEach(notice)
    grants.onChange(({ ended }) => ended && core.jobs.run('artifacts', () => this.#sweep()))
    core.retention.add(async () => {
      await this.#sweep()
      this.table.all().forEach(notice)
    })
  }

  /** Whether the peer has shown that it has these bytes. Knowing a digest must not be enough to name it. */
  async isFrom(work: Work, space: Space, peer: string, digest: string): Promise<boolean> {
    const ended = await work.get<Ended>(endedKey(nameOf(space, peer, digest)))
    return ended !== undefined && ended.error === undefined
  }

  /** Makes a place for the bytes, unless they have one or have come. Gives the names that a push goes by. */
  async open(work: Work, call: Call<DepositBody>): Promise<Place> {
    const spaces = this.#spaces
    const { core, attachments, artifacts } = spaces
    const { caller, known, input } = call
    const { digest, size, grant } = input
    const peer = caller.did
    const { space } = await admit(spaces, work, call, 'write')
    const name = nameOf(space, peer, digest)
    const key = this.table.keyOf(name)
    const place = { attachment_id: name, message_id: space.sid }
    if ((await work.get(key)) !== undefined) return place
    const ended = await work.get<Ended>(endedKey(name))
    const holds =
      ended?.error === undefined ? (await artifacts.sizeOf(work, space, digest)) !== undefined : !input.again
    if (ended !== undefined && holds) return place
    const turn = { work, space, row: spaces.table.get(space.name) } as Turn
    if ((await readForgotten(turn, { body: { digest, size } })) !== undefined)
      throw new Refusal(
        'forgotten',
        'those bytes have been forgotten here, and others cannot bring them back',
      )
    const account = known ? peer : STRANGERS
    if (this.table.all().filter((row) => row.account === account).length >= MAX_OPEN)
      throw new Refusal('rate_limited', `${MAX_OPEN} artifacts are awaited already`, {
        retryAfterMs: 30_000,
        waitsAlone: true,
      })
    core.intake.check()
    const usage = await this.#checkFits(work, peer, grant, size)
    work.add(usage, size + RECORD_BYTES / 2)
    const from = {
      peer,
      messageId: space.sid,
      account,
      holder: key,
      hasOwnLimit: true,
    }
    const [{ id }] = (await attachments.expect(work, [manifestOf(name, input)], from)) as [StoredFile]
    const row = { name, space: space.name, peer, grant, usage, size, account, file: { id, digest } }
    work.put(key, { ...row, state: 'awaited' } satisfies Deposit)
    return place
  }

  /** For a proposal that came without its bytes: refuses it if they could never be taken under its grant. */
  async checkMayCome(
    work: Work,
    space: Space,
    peer: string,
    grant: string,
    { digest, size }: BlobInfo,
  ): Promise<void> {
    // One that has a place has been counted already.
    if ((await work.get(this.table.keyOf(nameOf(space, peer, digest)))) === undefined)
      await this.#checkFits(work, peer, grant, size)
  }

  /** Gives the key of the counter that pays for it. */
  async #checkFits(work: Work, peer: string, grant: string, size: number): Promise<string> {
    const spaces = this.#spaces
    const { core, attachments } = spaces
    core.blobs.checkSize(size)
    attachments.checkCanFit(core.standing(peer) === undefined ? STRANGERS : peer, size)
    const usage = usageKey(((await requireChain(spaces, work, peer, grant)).at(-1) as GrantRow).id)
    const limit = core.settings.limits.grantStored
    if (((await work.get<number>(usage)) ?? 0) + size + RECORD_BYTES <= limit) return usage
    const message = `with this artifact, more than ${formatSize(limit)} would be written under the grant (limits.grantStored)`
    throw new Refusal('too_large', message)
  }

  /** Waits a little for a screening, which is soon over unless the file is large. */
  async stateOf(name: string): Promise<'awaited' | 'screening' | 'stored'> {
    const { core } = this.#spaces
    await untilWritten(
      core,
      this.table.keyOf(name),
      () => this.table.get(name)?.state !== 'screening',
      PATIENCE_MS,
    )
    const open = this.table.get(name)
    if (open !== undefined) return open.state
    const { error } = (await readJson<Ended>(core.store, endedKey(name))) ?? {}
    if (error === undefined) return 'stored'
    throw new Refusal(error.code as RefusalCode, error.message)
  }

  async #store({ name, space, peer, file, size }: Deposit): Promise<void> {
    const { core, attachments, artifacts } = this.#spaces
    if (this.table.get(name)?.file.id !== file.id) return
    let failure: FileFailure | undefined
    try {
      for await (const _chunk of screen((await attachments.read(file)).chunks))
        if (core.jobs.signal.aborted) return
      const received = await core.blobs.adopt(attachments.pathOf(file), { digest: file.digest, size })
      await artifacts.keep(spaceNamed(space), received, peer)
    } catch (error) {
      if (!(error instanceof Refusal) || error.code === 'unavailable') throw error
      failure = { code: error.code, message: error.message }
    }
    await core.transact((work) => this.#end(work, name, failure))
  }

  async #end(work: Work, name: string, error: FileFailure | undefined): Promise<void> {
    const key = this.table.keyOf(name)
    const row = await work.get<Deposit>(key)
    if (row === undefined) return
    await this.#spaces.attachments.release(work, [row.file])
    if (error !== undefined) work.add(row.usage, -row.size)
    work.delete(key)
    work.keep(endedKey(name), { error } satisfies Ended, REMEMBERED_MS)
  }

  /** Ends those whose grant has. */
  async #sweep(): Promise<void> {
    const spaces = this.#spaces
    for (const { name } of this.table.all()) {
      await spaces.core.transact(async (work) => {
        const row = await work.get<Deposit>(this.table.keyOf(name))

        if (row?.state !== 'awaited') return
        const chain = await readChain(spaces, work, row.grant)
        const lapse = chain
          ? findLapse(spaces, chain)
          : { code: 'grant_revoked', reason: 'the grant has ended' }
        if (lapse !== undefined) await this.#end(work, name, { code: lapse.code, message: lapse.reason })
      })
    }
  }
}
