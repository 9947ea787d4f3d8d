const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`
const LETTER = String.raw`[\p{L}\p{M}\p{N}]`
const RUN = new RegExp(
  String.raw`(?:(?=${LETTER})[${UNSPACED}])+|(?:(?![${UNSPACED}])${LETTER})+|\p{Extended_Pictographic}`,
  'gu',
)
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

function fold(text: string): string {
  return text
    .normalize('NFKD')
    .toLowerCase()
    .replace(IGNORED, '')
    .replace(NOT_PLAIN, (letter) => PLAIN[letter] ?? letter)
    .normalize('NFC')
}

/** The words of a text without case, accents or width. A script without spaces comes in whole runs. */
export function runsOf(text: string): string[] {
  const runs = NOT_ASCII.test(text) ? fold(text).match(RUN) : text.toLowerCase().match(/[a-z0-9]+/g)
  return (runs ?? []).map((run) =>
    run.length > MAX_WORD_LENGTH && !isUnspaced(run) ? run.slice(0, MAX_WORD_LENGTH) : run,
  )
}

export function pairsOf(characters: string[]): string[] {
  return characters.slice(1).map((second, at) => characters[at] + second)
}

/**
 * What a text is indexed under. Without spaces that is each character and each pair, since a segmenter would cut
 * a query and a text in different places.
 */
export function termsOf(text: string): string[] {
  const terms: string[] = []
  for (const run of runsOf(text)) {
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
