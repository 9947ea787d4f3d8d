// Takes secrets out of a text, and leaves the rest of it.
import { isReference, looksRandom } from '../spaces/screen/entropy.ts'
import { FORMATS, SECRET_NAME } from '../spaces/screen/secret-formats.ts'
import { secretIn } from '../spaces/screen/secrets.ts'

export const MARK = '[REDACTED]'

const MORE_NAMES =
  /(?:^|[_.-])(?:authorization|cookie|credentials?|dsn|pwd|auth|signature|connection[_-]?string)$/i
export const isSecretName = (name: string): boolean =>
  SECRET_NAME.test(name.slice(-40)) || MORE_NAMES.test(name.slice(-40))

const PRIVATE_KEY =
  /-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----[^]{0,20000}?(?:-----END [A-Z\d ]{0,50}-----|$)/g
/** In code, in JSON however often it is escaped, and in a file of variables. These need not look random. */
const QUOTED =
  /(?<![\w-])([\w-]{3,60})(\\{0,8}["']?\]?[ \t]{0,4}[:=][ \t]{0,4}\\{0,8}["'](?:Bearer |Basic )?)([^\s"'\\]{6,400})(?=\\{0,8}["'])/g
const VARIABLE = /(?<![\w-])([A-Z][A-Z\d_]{2,60}|--[a-z-]{3,40})(=)([^\s"'\\;&|]{6,400})/g
/** In prose, where only a digit tells a value from a word. */
const SAID =
  /((?:pass(?:word|wd|phrase)|secret|api[ _-]?key)[ \t]?[:=][ \t]{0,4}|Authorization: ?(?:Bearer|Basic) |\s(?:-u|--user) [\w.@-]{1,100}:(?!\d+\b))(?=[^\s"'\\]{0,100}\d)([^\s"'\\`,;()]{6,400})/gi
const IN_QUERY =
  /([?&](?:[\w-]{0,30}(?:key|token|secret|password|signature)|sig|auth)=)([^\s&#"'\\)>]{6,2000})/gi
const JWT = /\beyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{16,2000}/g
const REST_OF_TOKEN = /[\w+/=~-]*(?:\.[\w+/=~-]+)*/y

function withoutKnown(given: string, found: (secret: string) => void): string {
  let text = given
  for (const { pattern, isReal } of FORMATS) {
    let [kept, from] = ['', 0]
    pattern.lastIndex = 0
    for (let match = pattern.exec(text); match !== null; match = pattern.exec(text)) {
      const secret = match[1] ?? match[0]
      const start = match.index + match[0].lastIndexOf(secret)
      if (start < from || !isReal(secret)) continue
      // A pattern knows a secret by its start.
      REST_OF_TOKEN.lastIndex = start + secret.length
      REST_OF_TOKEN.test(text)
      kept += text.slice(from, start) + MARK
      from = REST_OF_TOKEN.lastIndex
      found(text.slice(start, from))
    }
    text = kept + text.slice(from)
  }
  return text
}

/** Tells `found` of each, so that its copies elsewhere can go too. */
export function redact(given: string, found: (secret: string) => void = () => {}): string {
  if (given.length < 12) return given
  const hide = (before: string, secret: string): string => {
    if (isReference(secret)) return before + secret
    found(secret)
    return before + MARK
  }
  const ifNamed = (whole: string, name: string, joint: string, value: string): string =>
    isSecretName(name) && !/^[A-Z_]+$/.test(value) ? hide(name + joint, value) : whole
  const text = given
    .replace(PRIVATE_KEY, MARK)
    .replace(JWT, MARK)
    .replace(QUOTED, ifNamed)
    .replace(VARIABLE, ifNamed)
    .replace(SAID, (_whole, before: string, value: string) => hide(before, value))
    .replace(IN_QUERY, (_whole, before: string, value: string) => hide(before, value))
  if (secretIn(text) === undefined) return text
  const plain = withoutKnown(text, found)
  if (secretIn(plain) === undefined) return plain
  // It hides behind escapes, so its line goes, or failing that, everything.
  const lines = plain.replace(/.+/g, (line) => (secretIn(line) === undefined ? line : MARK))
  return secretIn(lines) === undefined ? lines : MARK
}

/** The address of a service, where a token may sit in any part. Only its host and plain words stay. */
export function redactAddress(address: string, found: (secret: string) => void): string {
  const [, scheme, login = '', host = '', rest = ''] =
    /^([a-z][a-z\d+.-]*:\/\/)([^/?#]*@)?([^/?#]*)(.*)$/is.exec(address) ?? []
  if (scheme === undefined) return address
  const plain = rest.replace(/(?<=[/=#;])[^/?&#;=]+(?![^/?&#;]*=[^=/&])/g, (part) => {
    const isWord =
      /^(?:[a-z][a-z_.-]{0,19}\d?|v\d[a-z\d]{0,7}|[\d.-]{1,10})$/.test(part) && !looksRandom(part)
    if (isWord || part === MARK) return part
    found(part)
    return MARK
  })
  if (login !== '') found(login.replace(/^[^:]*:|@$/g, ''))
  return scheme + host + plain
}
