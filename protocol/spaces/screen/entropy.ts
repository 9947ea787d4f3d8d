const PLACEHOLDER =
  /example|sample|placeholder|change.?me|redacted|dummy|your|x{5}|0{8}|\*{3}|\.{3}|…|[<>{}]|123456789|abcdefgh/i
const REFERENCE =
  /^(?:\$[A-Z_(]|\$[a-z_]+$|%\w+%$|%s$|\[|(?:my|the|db)?[_-]?(?:pass(?:word|wd)?|pwd?|secret|token|test)$|密码|密碼)/i

/** Whether a text stands for a secret in a manual or a template. */
export const isPlaceholder = (text: string): boolean => PLACEHOLDER.test(text)

/** Whether a password is only the name of one, such as `$DB_PASSWORD`. */
export const isReference = (text: string): boolean => isPlaceholder(text) || REFERENCE.test(text)

// Names, addresses and public values, which look random and are often kept under a name such as "token".
const PUBLIC =
  /^(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$|did:|urn:|arn:|sha-?\d+[:-]|[a-z][a-z\d+]*:\/\/|[~.]{0,2}\/[\w.-]+\/|z6Mk|z6LS|zDn|zQ3s|pk_|eyJ|0x[\da-f]{40}$|\$2[aby]\$|\$argon2|\$scrypt)/i
const MIN_LENGTH = 12
const MIN_BITS = 3
// In random text about every other character is of another class than the last. In words, few are.
const MIN_CHANGES = 0.28

const classOf = (character: string): number =>
  /[a-z]/.test(character) ? 0 : /[A-Z]/.test(character) ? 1 : /\d/.test(character) ? 2 : 3

/** Whether a short text looks drawn at random, and is nothing known to be public. */
export function looksRandom(text: string): boolean {
  if (text.length < MIN_LENGTH || !/^[!-~]+$/.test(text) || PUBLIC.test(text) || isReference(text))
    return false
  const counts = new Map<string, number>()
  let changes = 0
  let last: number | undefined
  for (const character of text) {
    counts.set(character, (counts.get(character) ?? 0) + 1)
    const now = classOf(character)
    if (now === 3) continue
    // A capital that begins a word is no sign of chance.
    if (last !== undefined && now !== last) changes += last === 1 && now === 0 ? 0.5 : 1
    last = now
  }
  let bits = 0
  for (const count of counts.values()) bits -= (count / text.length) * Math.log2(count / text.length)
  return bits >= MIN_BITS && changes / text.length >= MIN_CHANGES && (/\d/.test(text) || text.length >= 32)
}
