// The owner's side of writing an artifact. Its bytes are pushed as an attachment, screened, and then may be named.
import { formatSize } from '../../../config/units.ts'
import { hashText } from '../../../did/digest.ts'
import type { JsonObject } from '../../../did/json.ts'
import { Refusal, type RefusalCode } from '../../../did/refusal.ts'
import { DepositBody, SPACE_PROFILE } from '../../../protocol/spaces/wire.ts'
import { type FileFailure, STRANGERS } from '../../attachments/index.ts'
import { untilWritten } from '../../core/bell.ts'
import { Coalescer } from '../../core/coalesce.ts'
import { type Call, defineMethod } from '../../core/gate/method.ts'
import { Table } from '../../core/store/table.ts'
import type { Work } from '../../core/work.ts'
import { admit, findLapse, readChain, requireChain } from '../grants/access.ts'
import { type GrantRow, usageKey } from '../grants/book.ts'
import { type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { manifestOf } from './manifest.ts'
import { screen } from './screen.ts'

/** It names no digest once it is over, since it may outlast the record. */
interface Deposit {
  name: string
  space: string
  peer: string
  grant: string
  /** The counter that has been charged its size. */
  usage: string
  size: number
  state: 'awaited' | 'screening' | 'stored' | 'refused'
  file?: { id: string; digest: string } | undefined
  error?: FileFailure | undefined
  endedAt?: number
}

const HOLDER = 'artifact-deposit/'
// Shorter than the day for which bytes that no record names are kept.
const REMEMBERED_MS = 6 * 3_600_000
const PATIENCE_MS = 2000
/** About what a commit takes, which must still fit under the grant. */
const RECORD_BYTES = 8000

const nameOf = ({ sid }: Space, peer: string, digest: string): string => hashText(`${sid} ${peer} ${digest}`)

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
    return (await work.get<Deposit>(this.table.keyOf(nameOf(space, peer, digest))))?.state === 'stored'
  }

  /** Makes a place for the bytes, or says how far they are. Gives the key of its row. */
  async open(work: Work, call: Call<DepositBody>): Promise<string> {
    const spaces = this.#spaces
    const { core, attachments, artifacts } = spaces
    const { caller, known, input } = call
    const { digest, size, grant } = input
    const peer = caller.did
    const { space } = await admit(spaces, work, call, 'write')
    const name = nameOf(space, peer, digest)
    const key = this.table.keyOf(name)
    const earlier = await work.get<Deposit>(key)
    if (earlier?.file !== undefined) return key
    if (earlier?.state === 'stored' && (await artifacts.sizeOf(work, space, digest)) !== undefined) return key
    if (earlier?.state === 'refused' && !input.again) return key
    core.intake.check()
    core.blobs.checkSize(size)
    const usage = usageKey(((await requireChain(spaces, work, peer, grant)).at(-1) as GrantRow).id)
    const limit = core.settings.limits.grantStored
    if (((await work.get<number>(usage)) ?? 0) + size + RECORD_BYTES > limit) {
      const message = `with this artifact, more than ${formatSize(limit)} would be written under the grant (limits.grantStored)`
      throw new Refusal('too_large', message)
    }
    work.add(usage, size + RECORD_BYTES / 2)
    const from = {
      peer,
      messageId: space.sid,
      account: known ? peer : STRANGERS,
      holder: key,
      hasOwnLimit: true,
    }
    const [file] = await attachments.expect(work, [manifestOf(name, input)], from)
    const row = { name, space: space.name, peer, grant, usage, size, file: file && { id: file.id, digest } }
    work.put(key, { ...row, state: 'awaited' } satisfies Deposit)
    return key
  }

  async #store({ name, space, peer, file, size }: Deposit): Promise<void> {
    const { core, attachments, artifacts } = this.#spaces
    if (file === undefined || this.table.get(name)?.file?.id !== file.id) return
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
    if (row?.file === undefined) return
    await this.#spaces.attachments.release(work, [row.file])
    if (error !== undefined) work.add(row.usage, -row.size)
    const state = error === undefined ? 'stored' : 'refused'
    work.put(key, { ...row, state, error, file: undefined, endedAt: work.now } satisfies Deposit)
  }

  /** Ends those whose grant has, and drops those that are long over. */
  async #sweep(): Promise<void> {
    const spaces = this.#spaces
    for (const { name } of this.table.all()) {
      await spaces.core.transact(async (work) => {
        const row = await work.get<Deposit>(this.table.keyOf(name))
        if (row?.endedAt !== undefined && row.endedAt < work.now - REMEMBERED_MS)
          work.delete(this.table.keyOf(name))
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

export const deposit = defineMethod({
  name: 'anpnode.space.deposit',
  profile: SPACE_PROFILE,
  input: DepositBody,
  changesState: false,
  handle: (call, work, { deposits }: Spaces) => deposits.open(work, call),
  async answer(_call, key, { core }) {
    const read = async (): Promise<Deposit> => JSON.parse((await core.store.get(key)) ?? '{}') as Deposit
    await untilWritten(core, key, async () => (await read()).state !== 'screening', PATIENCE_MS)
    const { state, name, space, error } = await read()
    if (error !== undefined) throw new Refusal(error.code as RefusalCode, error.message)
    const answer: JsonObject = { state, attachment_id: name, message_id: spaceNamed(space).sid }
    return JSON.stringify(answer)
  },
})
