import { Refusal } from '../../../did/refusal.ts'
import type { SpaceState } from '../../../protocol/spaces/state.ts'
import { SPACE_PROFILE, SyncBody } from '../../../protocol/spaces/wire.ts'
import { untilWritten } from '../../core/bell.ts'
import { type Call, defineMethod } from '../../core/gate/method.ts'
import type { Work } from '../../core/work.ts'
import { Page, readPart } from '../copies/page.ts'
import { admit } from '../grants/access.ts'
import { type Space, spaceNamed, stateKey } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { readState } from '../standing.ts'

const MAX_WAIT_MS = 60_000

async function spaceFor(spaces: Spaces, work: Work, call: Call<SyncBody>): Promise<Space> {
  const { grant, handoff, credentials, history } = call.input
  if (handoff !== undefined)
    return spaceNamed((await spaces.handoffs.requireOffered(work, call.caller.did, handoff)).name)
  if (grant === undefined || history)
    throw new Refusal('invalid_input', 'a sync names a grant, or a handoff, which alone covers history')
  return (await admit(spaces, work, { ...call, input: { grant, credentials } }, 'export')).space
}

export const sync = defineMethod({
  name: 'anpnode.space.sync',
  profile: SPACE_PROFILE,
  input: SyncBody,
  changesState: false,
  async handle(call, work, spaces: Spaces) {
    const { core } = spaces
    const { caller, input } = call
    const space = await spaceFor(spaces, work, call)
    const state = (await readState(core.store, space)) as SpaceState
    if (input.offset !== undefined)
      return { text: JSON.stringify({ part: await readPart(core, space, input) }), idle: null }
    const page = new Page(core, space, state, input)
    await page.fill()
    if (page.last !== undefined) {
      // The commits name the records.
      const range = { from: input.from, to: page.last.seq, records: page.records.length }
      const { grant, handoff } = input
      work.audit('memory.synced', { space: space.name, peer: caller.did, grant, handoff, ...range })
    }
    const isIdle = page.last === undefined && input.from === state.seq + 1
    return { text: await page.toText(), idle: isIdle ? space.name : null }
  },
  /** It waits with an empty page, so nothing leaves on a grant that has ended meanwhile. The follower then asks again. */
  async answer({ input: { from, wait_ms } }, { text, idle }, { core }: Spaces) {
    if (idle === null || wait_ms === undefined) return text
    const space = spaceNamed(idle)
    const hasNews = async (): Promise<boolean> => (await readState(core.store, space))?.seq !== from - 1
    await untilWritten(core, stateKey(space), hasNews, Math.min(Number(wait_ms), MAX_WAIT_MS))
    return text
  },
})
