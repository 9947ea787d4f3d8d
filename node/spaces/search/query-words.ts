import { isUnspaced, pairsOf, runsOf } from './words.ts'

const MAX_QUERY_LENGTH = 2048
export const MAX_QUERY_WORDS = 64
// Node 20's segmenter copies its whole input into each segment.
const SEGMENTER_PIECE = /.{1,128}/gu

/** English function words and what an apostrophe leaves of them, then those of Chinese. Single kana count too. */
const STOP_WORDS = new Set(
  `a about above after again against all am an and any are as at be because been before being below between both
  but by can could did do does doing down during each few for from further had has have having he her here hers
  herself him himself his how i if in into is it its itself just me more most my myself no nor not now of off on
  once only or other our ours ourselves out over own same she should so some such than that the their theirs them
  themselves then there these they this those through to too under until up very was we were what when where which
  while who whom why will with would you your yours yourself yourselves
  d ll m re s t ve aren couldn didn doesn don hadn hasn haven isn shouldn wasn weren wouldn
  的 了 是 在 和 与 也 都 就 吗 呢 吧 啊 我 你 他 她 它 这 那 有 不 什么`.split(/\s+/),
)

const isStopWord = (word: string): boolean => STOP_WORDS.has(word) || /^\p{sc=Hiragana}$/u.test(word)

let segmenter: Intl.Segmenter | undefined

/** Each pair, and each character that is a word by itself: 我的猫 should find 猫, but 北京 should not find 东京. */
function cut(run: string): string[] {
  const words = (segmenter ??= new Intl.Segmenter('und', { granularity: 'word' }))
  const alone = (run.match(SEGMENTER_PIECE) ?? [])
    .flatMap((piece) => Array.from(words.segment(piece), ({ segment }) => segment))
    .filter((segment) => Array.from(segment).length === 1)
  return [...pairsOf(Array.from(run)), ...alone]
}

/** The words to look for. Stop words are left out, unless there is nothing else. */
export function queryWords(text: string): string[] {
  const runs = runsOf(text.slice(0, MAX_QUERY_LENGTH))
  const all = [
    ...new Set(runs.flatMap((run) => (isUnspaced(run) ? cut(run.slice(0, MAX_QUERY_LENGTH)) : run))),
  ]
  const telling = all.filter((word) => !isStopWord(word))
  return (telling.length > 0 ? telling : all).slice(0, MAX_QUERY_WORDS)
}
