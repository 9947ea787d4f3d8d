import { stemmer } from 'stemmer'
import { memoize } from '../../core/memo.ts'
import { queryWords, respellingsOf, stemOf, termsOf, wordsOf } from '../../spaces/index.ts'

/** How strongly each stem says what an offer is, from 1 to `STRONGEST`. Saying it again adds nothing. */
export type Strengths = Map<string, number>

export const STRONGEST = 6
const MAX_WANTED = 16
const MAX_FIELD_LENGTH = 2048

/** The words of a field lose 1 each time that their number doubles beyond its room, so stuffing it weakens them. */
interface Field {
  strength: number
  room: number
}

const ID: Field = { strength: STRONGEST, room: 4 }
const TAGS: Field = { strength: 5, room: 10 }
const DESCRIPTION: Field = { strength: 4, room: 40 }
const AGENT: Field = { strength: 2, room: 40 }

const stem = memoize((word) => stemOf(word, stemmer))

function read(into: Strengths, text: string, { strength, room }: Field): Strengths {
  const words = wordsOf(text.slice(0, MAX_FIELD_LENGTH))
  const stems = new Set(termsOf(words).concat(respellingsOf(words)).map(stem))
  const left = Math.max(1, strength - Math.max(0, Math.ceil(Math.log2(stems.size / room))))
  for (const one of stems) if (left > (into.get(one) ?? 0)) into.set(one, left)
  return into
}

interface Worded {
  name: string
  description: string
  offers: { id: string; description: string; tags: string[] }[]
}

/** For each offer, in order. */
export function strengthsOf({ name, description, offers }: Worded): Strengths[] {
  const all = offers.map((offer) => {
    const strengths = read(new Map(), offer.id, ID)
    read(strengths, offer.tags.join('\n'), TAGS)
    return read(strengths, offer.description, DESCRIPTION)
  })
  for (const [word, strength] of read(new Map(), `${name}\n${description}`, AGENT)) {
    // "Translator" in an agent's name speaks of its `translate`, and must not find its `echo`.
    if (!all.some((own) => own.has(word))) for (const own of all) own.set(word, strength)
  }
  return all
}

/** The stems that a text asks for, each with the word as it was written. A blank text asks nothing of an offer. */
export function wantedBy(text = ''): Map<string, string> | undefined {
  if (text.trim() === '') return undefined
  const wanted = new Map<string, string>()
  for (const { word } of queryWords(text))
    if (wanted.size < MAX_WANTED && !wanted.has(stem(word))) wanted.set(stem(word), word)
  return wanted
}
