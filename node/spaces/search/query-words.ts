import { shortWordsOf } from './segments.ts'
import { isUnspaced, pairsOf, respellingsOf, wordsOf } from './words.ts'

export interface QueryWord {
  word: string
  /** The compounds that the query has it as a part of. A record with "email" has both parts of "e-mail". */
  wholes: string[]
  /** Whether only the very word will do: in a phrase of stop words, "is" is not the start of "island". */
  isLiteral: boolean
  /** A record is a hit if this adds up to 1 over the words that it has. */
  evidence: number
}

const MAX_QUERY_LENGTH = 2048
export const MAX_QUERY_WORDS = 64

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

/** The stop words that almost any text has. It is a list, since a small space is too small to tell by counting. */
const COMMONEST = new Set(
  `a an and are as at be but by for from had has have i in is it not of on or that the this to was were with
  d ll m re s t ve 的 了 是 在 の は が を に で と`.split(/\s+/),
)

const isStopWord = (word: string): boolean => STOP_WORDS.has(word) || /^\p{sc=Hiragana}$/u.test(word)

/** Each pair, and each character that is a word by itself: 我的猫 should find 猫, but 北京 should not find 东京. */
const cut = (run: string): string[] => [...pairsOf(Array.from(run)), ...shortWordsOf(run, 1)]

/** A hit needs one of the rarer words, or two of the commonest if there is no other. */
function stopPhrase(words: string[]): QueryWord[] {
  const ofCommonest = words.every((word) => COMMONEST.has(word)) ? 0.5 : 0
  return words.map((word) => ({
    word,
    wholes: [],
    isLiteral: true,
    evidence: COMMONEST.has(word) ? ofCommonest : 1,
  }))
}

/** The words to look for. Stop words are left out, unless there is nothing else. */
export function queryWords(text: string): QueryWord[] {
  const words = wordsOf(text.slice(0, MAX_QUERY_LENGTH))
  const written = words.runs.flatMap((run) => (isUnspaced(run) ? cut(run.slice(0, MAX_QUERY_LENGTH)) : run))
  const all = [...new Set([...written, ...respellingsOf(words)])]
  const telling = all.filter((word) => !isStopWord(word))
  if (telling.length === 0 && all.length > 1) return stopPhrase(all.slice(0, MAX_QUERY_WORDS))
  const compounds = [...words.camelCased, ...words.linked].slice(0, MAX_QUERY_WORDS)
  return (telling.length > 0 ? telling : all).slice(0, MAX_QUERY_WORDS).map((word) => ({
    word,
    wholes: compounds.filter(({ parts }) => parts.includes(word)).map(({ whole }) => whole),
    isLiteral: false,
    evidence: 1,
  }))
}
