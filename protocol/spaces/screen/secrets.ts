import { isObject, type Json } from '../../../did/json.ts'
import { looksRandom } from './entropy.ts'
import { ASSIGNED, FORMATS, SECRET_NAME } from './secret-formats.ts'
import { type Place, placesIn, unescaped } from './texts.ts'

/** Neither member ever holds the secret. */
export interface Secret {
  /** Such as "an AWS access key id". */
  kind: string
  /** Such as `body.env.token`. A name that may not be shown is `*`, and the value as a whole is `(value)`. */
  path: string
}

const MIN_LENGTH = 12
const MAX_VALUE_LENGTH = 200
const MAX_STEPS = 12

function kindIn(text: string): string | undefined {
  for (const { kind, pattern, isReal } of FORMATS) {
    pattern.lastIndex = 0
    for (let match = pattern.exec(text); match !== null; match = pattern.exec(text))
      if (isReal(match[1] ?? match[0])) return kind
  }
  return undefined
}

/** The kind of a secret that the text holds. It recognises each by less than 2,000 characters. */
export function secretIn(text: string): string | undefined {
  if (text.length < MIN_LENGTH) return undefined
  const plain = unescaped(text)
  return kindIn(text) ?? (plain === text ? undefined : kindIn(plain))
}

/** The first recognisable secret in any string or member name. */
export function findSecret(json: Json): Secret | undefined {
  for (const place of placesIn(json)) {
    const { step, value } = place
    const inName = typeof step === 'string' ? secretIn(step) : undefined
    if (inName !== undefined) return { kind: inName, path: pathOf({ ...place, step: '*' }, step as string) }
    if (typeof value !== 'string') continue
    const kind = secretIn(value) ?? (isAssigned(place, value) ? ASSIGNED : undefined)
    if (kind !== undefined) return { kind, path: pathOf(place, value) }
  }
  return undefined
}

function isAssigned({ step, parent }: Place, value: string): boolean {
  // Lists of variables are often written as pairs of a name and a value.
  const name = step === 'value' && isObject(parent?.value) ? (parent.value.name ?? parent.value.key) : step
  if (typeof name !== 'string' || value.length > MAX_VALUE_LENGTH) return false
  return SECRET_NAME.test(name.slice(-40)) && looksRandom(value)
}

function pathOf(place: Place, holder: string): string {
  const steps: (string | number)[] = []
  for (let at: Place | undefined = place; at?.step !== undefined; at = at.parent) steps.push(at.step)
  const shown = steps
    .reverse()
    .slice(0, MAX_STEPS)
    .map((step) => {
      if (typeof step === 'number') return `[${step}]`
      // A name may repeat the secret, or be another one that is not recognised.
      const isEcho = step.length >= 8 && /\d/.test(step) && holder.includes(step)
      return /^[\p{L}\p{N}_-]{1,40}$/u.test(step) && !looksRandom(step) && !isEcho ? `.${step}` : '.*'
    })
  return shown.join('').replace(/^\./, '') || '(value)'
}
