import { outgoingTo } from '../bytes/shipper.ts'
import { finishErasing } from '../forget.ts'
import { type Space, spaceNamed } from '../space.ts'
import type { Spaces } from '../spaces.ts'
import { readState } from '../standing.ts'
import type { Copy } from './copies.ts'
import { type Ask, type Cursor, fetchPage, isLast, nextOf } from './fetch.ts'
import { checkEnd, type History, storePage } from './store-page.ts'
import { Verifier } from './verifier.ts'

export type { Ask, Cursor }

const ignore = (): void => {}

/** Brings one copy up to its owner's head. One page travels while a second is checked and a third is stored. */
export class Puller {
  /** The owner's last commit, as last heard. */
  latest: number | undefined
  readonly #spaces: Spaces
  readonly #space: Space
  #verifier: Verifier | undefined

  constructor(spaces: Spaces, name: string) {
    this.#spaces = spaces
    this.#space = spaceNamed(name)
  }

  /** Returns whether anything came. */
  async pull(
    copy: Copy,
    ask: Ask,
    { waitMs, history }: { waitMs?: number; history?: History } = {},
  ): Promise<boolean> {
    const spaces = this.#spaces
    const { core } = spaces
    const state = await readState(core.store, this.#space)
    const cursor = history?.cursor ?? { from: (state?.seq ?? -1) + 1, owed: copy.owed }
    const more = { history: history !== undefined || undefined }
    let coming = fetchPage(core, copy, ask, cursor, { ...more, wait_ms: waitMs?.toString() })
    let storing: Promise<void> | undefined
    let mustPurge = false
    try {
      for (;;) {
        const page = await coming
        this.latest = page.mark.latest
        const verifier = (this.#verifier ??= await Verifier.open(core, this.#space))
        const { signers } = verifier
        const isEmpty = page.commits.length + page.records.length === 0 && history === undefined
        if (isEmpty && storing === undefined && cursor.owed === undefined && copy.isWhole) {
          checkEnd(core, copy, state, page.mark, signers)
          return false
        }
        if (!isLast(page)) (coming = fetchPage(core, copy, ask, nextOf(page), more)).catch(ignore)
        // No page may rest on a document that is stored only with a later one.
        if (verifier.lacks(page.documents)) await storing
        const documents = verifier.take(page.documents)
        const checking = verifier.check(history ? [] : page.commits, page.cursor.from)
        checking.catch(ignore)
        await storing
        storing = checking.then(async (verified) => {
          if (await storePage(spaces, copy.name, { page, verified, signers, documents }, history))
            mustPurge = true
        })
        if (isLast(page)) return await storing.then(() => true)
        storing.catch(ignore)
      }
    } catch (error) {
      this.#verifier = undefined
      // The earlier failure is the cause, and the next pull must begin where this one really ended.
      await storing
      throw error
    } finally {
      if (mustPurge) {
        await spaces.artifacts.eraseReleased(outgoingTo(copy.id))
        await finishErasing(spaces, this.#space)
      }
    }
  }
}
