// Node 20's segmenter copies its whole input into each segment.
const PIECE = /.{1,128}/gu

let segmenter: Intl.Segmenter | undefined

/** The words of at most so many characters that a dictionary finds in a run without spaces. */
export function shortWordsOf(run: string, maxLength: number): string[] {
  const words = (segmenter ??= new Intl.Segmenter('und', { granularity: 'word' }))
  return (run.match(PIECE) ?? [])
    .flatMap((piece) => Array.from(words.segment(piece), ({ segment }) => segment))
    .filter((segment) => Array.from(segment).length <= maxLength)
}
