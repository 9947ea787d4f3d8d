import type { Json } from '../../../did/json.ts'
import { fold } from './fold.ts'
import { RULES } from './signal-rules.ts'
import { placesIn, unescaped } from './texts.ts'

export interface Signal {
  name: string
  /** It never quotes the text, so it is safe to show and to log. */
  reason: string
}

// The flags of England, Scotland and Wales are the one honest use of tag characters.
const FLAG = /\u{1f3f4}\u{e0067}\u{e0062}[\u{e0061}-\u{e007a}]{3}\u{e007f}/gu
const TAGS = /[\u{e0000}-\u{e007f}]/u
// Emoji, Persian and Indic text need single joiners, and pasted text has stray spaces of no width. So only these
// count: overrides of direction, runs long enough to carry data, and breaks within a Latin word.
const INVISIBLE =
  /[\u202d\u202e]|\p{Default_Ignorable_Code_Point}{6}|[a-z][\u200b-\u200d\u2060-\u2064\ufeff]{1,5}[a-z]/iu

/** Signs that a text is written to steer the model that reads it. That there are none proves nothing. */
export function findSignals(json: Json): Signal[] {
  const texts: string[] = []
  for (const { step, value } of placesIn(json)) {
    if (typeof step === 'string') texts.push(step)
    if (typeof value === 'string') texts.push(value)
  }
  const raw = texts.join('\n')
  const plain = unescaped(raw)
  const forms = (plain === raw ? [raw] : [raw, plain]).map(fold)
  const signals: Signal[] = RULES.filter((rule) =>
    forms.some(
      ({ spaced, tight }) =>
        rule.spaced.some((one) => one.test(spaced)) || rule.tight.some((one) => one.test(tight)),
    ),
  ).map(({ name, reason }) => ({ name, reason }))
  const visible = plain.replace(FLAG, '')
  if (TAGS.test(visible))
    signals.push({
      name: 'tag_characters',
      reason: 'it holds tag characters, which a model reads and a person cannot see',
    })
  else if (INVISIBLE.test(visible))
    signals.push({
      name: 'invisible_characters',
      reason: 'it holds invisible characters that can hide or reorder text',
    })
  return signals
}
