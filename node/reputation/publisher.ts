import { hashText } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { RATE } from '../../protocol/rating.ts'
import { attributed } from '../core/limit-text.ts'
import type { Letter } from '../core/outbox/outbox.ts'
import { pages, readJson } from '../core/store/store.ts'
import type { Work } from '../core/work.ts'
import {
  circumstancesOf,
  GIVEN_PREFIX,
  type Given,
  heldVouchers,
  signRating,
  soundVouchers,
  type Voucher,
} from './given.ts'
import type { Parts } from './parts.ts'

const KIND = 'rating'

// A letter's order names its rating, and may hold no slash.
const orderOf = (key: string): string => key.slice(GIVEN_PREFIX.length).replace('/', '.')
const keyIn = ({ order }: Letter): string => GIVEN_PREFIX + order.replace('.', '/')

export const streamOf = (key: string, to: string): string => `rating-${hashText(`${key} ${to}`).slice(0, 22)}`

/** Stores a signed rating, with a letter to each directory that this node uses. */
export function publish({ core, directory }: Parts, work: Work, key: string, given: Given): void {
  work.put(key, { ...given, answers: {} })
  const revision = Number(given.signed?.seq)
  for (const peer of directory.used())
    core.outbox.post(work, { kind: KIND, peer, stream: streamOf(key, peer), order: orderOf(key), revision })
}

export function addPublisher(parts: Parts): void {
  const { core, directory } = parts
  const note = async (work: Work, letter: Letter, answer: Given['answers'][string]): Promise<void> => {
    const given = await work.get<Given>(keyIn(letter))
    if (given === undefined || Number(given.signed?.seq) !== letter.revision) return
    work.put(keyIn(letter), { ...given, answers: { ...given.answers, [letter.peer]: answer } })
  }
  core.outbox.addCourier(KIND, {
    async deliver(letter) {
      const rating = (await readJson<Given>(core.store, keyIn(letter)))?.signed
      const isDue =
        rating !== undefined && directory.used().some((did) => core.lineage.same(did, letter.peer))
      if (isDue) await directory.ask(letter.peer, RATE, { rating }).catch(untilAdmitted)
      await core.transact(async (work) => {
        await core.outbox.settle(work, letter)
        if (isDue) await note(work, letter, true)
      })
    },
    giveUp(work, letter, reason) {
      const { code, message } = attributed(reason)
      return note(work, letter, { code, message })
    },
  })

  let reviewed: string | undefined
  core.retention.add(async () => {
    const present = circumstancesOf(core, heldVouchers(directory))
    if (present === reviewed) return
    await renewAll(parts)
    reviewed = present
  })
}

/** One who may only search a directory would otherwise knock for weeks with each rating. */
function untilAdmitted(error: unknown): never {
  if (error instanceof Refusal && error.code === 'forbidden') throw new Refusal(error.code, error.message)
  throw error
}

/** Signs ratings again that were made under an earlier root, DID or credential. */
async function renewAll(parts: Parts): Promise<void> {
  const { core, directory } = parts
  let vouchers: Voucher[] | undefined
  for await (const page of pages(core.store, { prefix: GIVEN_PREFIX })) {
    vouchers ??= await soundVouchers(directory)
    const all = vouchers
    for (const [key] of page) {
      if (core.jobs.signal.aborted) return
      await core.transact((work) => renew(parts, work, key, all))
    }
  }
}

async function renew(parts: Parts, work: Work, key: string, all: Voucher[]): Promise<void> {
  const { core } = parts
  const given = await work.get<Given>(key)
  if (given?.signed === undefined) return
  // A credential of another kind is never made public here, since the operator has not been told of it.
  const carried = all.filter(({ type, issuer }) =>
    given.carries.some((one) => one.type === type && core.lineage.same(one.issuer, issuer)),
  )
  const under = circumstancesOf(core, carried)
  if (under === given.under) return
  try {
    const signed = await signRating(core, given.signed, carried, given.signed)
    publish(parts, work, key, { ...given, signed, under })
  } catch (error) {
    if (!(error instanceof Refusal) || error.retryable) throw error
  }
}
