// Takes secrets out of a whole document: by their look, by their place, and wherever one that was found is repeated.
import { isObject, type Json } from '../../did/json.ts'
import { Refusal } from '../../did/refusal.ts'
import { isReference, looksRandom } from '../spaces/screen/entropy.ts'
import { type Loss, under } from './loss.ts'
import { isSecretName, MARK, redact, redactAddress } from './redact.ts'

const MAX_DEPTH = 50
const MAX_ECHOES = 1000

/** Every value in these is taken for a secret. Their names stay. */
const VAULT =
  /^(?:secrets|credentials|env|environment_variables|tool_exec_environment_variables|(?:\w+_)?headers)$/i
const ADDRESS = /^(?:(?:server|base|api|source|token|webhook)_?url|\w*endpoint)$/i

interface Spot {
  path: string
  name: string
  inVault: boolean
  /** It is of a component, whose address and login are those of a service. */
  inComponent: boolean
  depth: number
}

/** Of Agent Spec's components. */
export const SENSITIVE =
  /^(?:api_key|credentials|client_id|client_secret|user|password|dsn|wallet_password|sensitive_headers|(?:key|cert|ca)_file|ssl(?:key|cert|rootcert|crl)|wallet_location|\w*key_path|\w*cert_path)$/

export class Scrubber {
  readonly #loss: Loss
  readonly #echoes = new Set<string>()

  constructor(loss: Loss) {
    this.#loss = loss
  }

  scrub<Value extends Json>(value: Value, path: string): Value {
    const start = { path, name: '', inVault: false, inComponent: false, depth: 0 }
    const once = this.#walk(value, start, (text, spot) => this.#clean(text, spot))
    if (this.#echoes.size === 0) return once as Value
    const echoes = [...this.#echoes]
    return this.#walk(once, start, (text) =>
      echoes.reduce((left, one) => left.replaceAll(one, MARK), text),
    ) as Value
  }

  /** A plain word, such as the value of `NODE_ENV`, is not worth losing wherever it is said. */
  readonly #found = (secret: string): void => {
    if (
      secret.length >= 8 &&
      ((/\d/.test(secret) && /[a-z]/i.test(secret)) || looksRandom(secret)) &&
      this.#echoes.size < MAX_ECHOES
    )
      this.#echoes.add(secret)
  }

  #clean(text: string, { name, inVault, inComponent }: Spot): string {
    const isNamed = isSecretName(name) || (inComponent && SENSITIVE.test(name))
    if (name !== '$component_ref' && (inVault || isNamed) && !/^(\$\{?\w+\}?|\[REDACTED\])$/.test(text)) {
      if (isNamed || !/^\w+:\/\//.test(text)) this.#found(text.replace(/^(Bearer|Basic) /i, ''))
      return ''
    }
    const isAddress = ADDRESS.test(name) || (inComponent && name === 'url')
    return redact(isAddress ? redactAddress(text, this.#found) : text, this.#found)
  }

  #walk(value: Json, spot: Spot, clean: (text: string, spot: Spot) => string): Json {
    const { path, name } = spot
    if (typeof value === 'string') {
      const text = value.toWellFormed()
      const cleaned = clean(text, spot)
      if (cleaned !== text)
        this.#loss.add('secret_omitted', path, cleaned === '' ? 'its value is a secret' : 'it holds a secret')
      return cleaned
    }
    if (typeof value === 'number' && /(?:pass(?:word|wd|code)|secret|api_?key|^pin)$/i.test(name))
      return this.#walk(String(value), { ...spot, inVault: true }, clean)
    if (value === null || typeof value !== 'object') return value
    const depth = spot.depth + 1
    if (depth > MAX_DEPTH)
      throw new Refusal('too_large', `the source is nested more than ${MAX_DEPTH} levels deep`)
    if (Array.isArray(value)) {
      return value.map((item, at) => {
        const inVault = spot.inVault && (isObject(item) || !/headers|env$/i.test(name))
        const own = name === 'args' && typeof item === 'string' ? nameOfArgument(item, value[at - 1]) : name
        return this.#walk(item, { ...spot, path: under(path, at), name: own, inVault, depth }, clean)
      })
    }
    // Lists of variables are often written as pairs of a name and a value.
    const pairName = 'value' in value ? (value.name ?? value.key) : undefined
    const members = Object.entries(value).map(([given, member]): [string, Json] => {
      const step = redact(given.toWellFormed())
      if (step !== given.toWellFormed())
        this.#loss.add('secret_omitted', under(path, step), 'its name holds a secret')
      const isPair = typeof pairName === 'string'
      // In a JSON Schema, these are the names of parameters.
      const isVault = name !== 'properties' && typeof member === 'object' && VAULT.test(step)
      const next = {
        path: under(path, step),
        name: isPair && step === 'value' && !('namespace' in value) ? pairName : step,
        inVault: isVault || (spot.inVault && (!isPair || step === 'value')),
        inComponent: 'component_type' in value,
        depth,
      }
      return [step, this.#walk(member, next, clean)]
    })
    return Object.fromEntries(members)
  }
}

/** An argument of a command is judged as if the flag before it were its name. */
function nameOfArgument(argument: string, before: Json | undefined): string {
  if (argument.startsWith('-') || isReference(argument)) return ''
  if (/^\w+:\/\//.test(argument)) return 'endpoint'
  const isAfterFlag =
    typeof before === 'string' &&
    before.startsWith('-') &&
    !before.includes('=') &&
    (isSecretName(before) || /key$|^--header$|^-H$/.test(before))
  return isAfterFlag || (looksRandom(argument) && !/[@/]/.test(argument)) ? 'secret' : ''
}
