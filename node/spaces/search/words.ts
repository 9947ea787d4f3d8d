import { humpsOf, isWhole, joins } from './compounds.ts'

const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`
const LETTER = String.raw`[\p{L}\p{M}\p{N}]`
/** The signs of C++ and C# are all that tells them from C. */
const SIGNED = String.raw`[A-Za-z](?:\+\+|#)(?![A-Za-z])`
const RUN = new RegExp(
  String.raw`${SIGNED}|(?:(?=${LETTER})[${UNSPACED}])+|(?:(?![${UNSPACED}])${LETTER})+|\p{Extended_Pictographic}`,
  'gu',
)
const ASCII_RUN = new RegExp(`${SIGNED}|[A-Za-z0-9]+`, 'g')
const STARTS_UNSPACED = new RegExp(`^[${UNSPACED}]`, 'u')
const NOT_ASCII = /[^\0-\x7f]/
// Accents, the optional vowels of Hebrew and Arabic, and what is invisible. Other scripts' marks are letters.
const IGNORED = /[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]|\p{Default_Ignorable_Code_Point}/gu
/** Letters that Unicode does not take apart. */
const PLAIN: Record<string, string> = { ß: 'ss', æ: 'ae', œ: 'oe', ø: 'o', ł: 'l', đ: 'd', ı: 'i', ς: 'σ' }
const NOT_PLAIN = new RegExp(`[${Object.keys(PLAIN).join('')}]`, 'g')

const MAX_WORD_LENGTH = 64
const PIECE_LENGTH = 4096

export const isUnspaced = (run: string): boolean => run.charCodeAt(0) > 0x7f && STARTS_UNSPACED.test(run)

/** A word that is written in parts, as Wi-Fi and maxRetryCount are. */
export interface Compound {
  whole: string
  parts: string[]
}

export interface Words {
  /** Without case, accents or width. A script without spaces comes in whole runs. */
  runs: string[]
  /** Single runs, whose parts are not among the runs. */
  camelCased: Compound[]
  /** Runs with punctuation between them, whose whole is not among the runs. */
  linked: Compound[]
}

const foldAscii = (run: string): string => run.toLowerCase()
const foldAny = (run: string): string =>
  run.toLowerCase().replace(NOT_PLAIN, (letter) => PLAIN[letter] ?? letter)

export function wordsOf(written: string): Words {
  const isAscii = !NOT_ASCII.test(written)
  const text = isAscii ? written : written.normalize('NFKD').replace(IGNORED, '').normalize('NFC')
  const fold = isAscii ? foldAscii : foldAny
  const words: Words = { runs: [], camelCased: [], linked: [] }
  let chain: string[] = []
  let lastGap = ''
  let end = 0
  const endChain = (): void => {
    if (chain.length > 1) {
      const whole = chain.join('')
      if (whole.length <= MAX_WORD_LENGTH && isWhole(whole, lastGap))
        words.linked.push({ whole, parts: chain })
    }
    chain = []
  }
  for (const { 0: found, index } of text.matchAll(isAscii ? ASCII_RUN : RUN)) {
    const gap = text.slice(end, index)
    end = index + found.length
    if (isUnspaced(found)) {
      endChain()
      words.runs.push(found)
      continue
    }
    const run = fold(found).slice(0, MAX_WORD_LENGTH)
    words.runs.push(run)
    const humps = run !== found && found.length <= MAX_WORD_LENGTH ? humpsOf(found) : []
    if (humps.length > 0) words.camelCased.push({ whole: run, parts: humps.map(fold) })
    if (joins(chain.at(-1) ?? '', gap, run)) lastGap = gap
    else endChain()
    chain.push(run)
  }
  endChain()
  return words
}

/** The other way to write each compound: in parts if it is one run, and as one if it is several. */
export function respellingsOf({ camelCased, linked }: Words): string[] {
  return camelCased.flatMap(({ parts }) => parts).concat(linked.map(({ whole }) => whole))
}

export function pairsOf(characters: string[]): string[] {
  return characters.slice(1).map((second, at) => characters[at] + second)
}

/**
 * What a text is indexed under. Without spaces that is each character and each pair, since a segmenter would cut
 * a query and a text in different places.
 */
export function termsOf({ runs }: Words): string[] {
  const terms: string[] = []
  for (const run of runs) {
    if (!isUnspaced(run)) terms.push(run)
    else {
      const characters = Array.from(run)
      for (const term of characters.concat(pairsOf(characters))) terms.push(term)
    }
  }
  return terms
}

/** Parts that are each quick to read. They end at a space, or else overlap, so that no word or pair is lost. */
export function* piecesOf(text: string): Generator<string> {
  let from = 0
  while (text.length - from > PIECE_LENGTH) {
    const piece = text.slice(from, from + PIECE_LENGTH)
    const space = Math.max(piece.lastIndexOf(' '), piece.lastIndexOf('\n'))
    const endsAtSpace = space > PIECE_LENGTH / 2
    yield endsAtSpace ? piece.slice(0, space) : piece
    from += endsAtSpace ? space : PIECE_LENGTH - MAX_WORD_LENGTH
  }
  yield text.slice(from)
}

/** Porter's rules cut short words down to other words: "use" to "us", "one" to "on" and "his" to "hi". */
export function stemOf(word: string, stemmer: (word: string) => string): string {
  if (!/^[a-z]{3,}$/.test(word)) return word
  const stem = stemmer(word)
  if (stem.length > 2) return stem
  if (word.length === 3) return word
  // "going" is a form of "go", but "using" of "use" and "added" of "add".
  if (!/^[aeiou]/.test(stem)) return stem
  return word[1] === word[2] ? word.slice(0, 3) : `${stem}e`
}
