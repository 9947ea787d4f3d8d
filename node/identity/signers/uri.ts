import { isAbsolute } from 'node:path'
import { fileURLToPath } from 'node:url'
import { quote, Refusal } from '../../../did/refusal.ts'
import { PIN_VARIABLE, TOKEN_VARIABLE } from './secret.ts'

/** What chooses a token. Each is compared with the token's own field. */
export interface TokenSelector {
  label?: string | undefined
  serial?: string | undefined
  manufacturer?: string | undefined
  model?: string | undefined
  slotId?: string | undefined
}

export interface KeySelector {
  label?: string | undefined
  id?: Uint8Array | undefined
}

export interface Pkcs11Uri {
  kind: 'pkcs11'
  modulePath: string
  token: TokenSelector
  key: KeySelector
  pinFile: string | undefined
}

export interface VaultUri {
  kind: 'vault'
  origin: string
  /** Percent-encoded, like `key`. */
  mount: string
  key: string
  tokenFile: string | undefined
}

const PKCS11_FORM =
  'Write pkcs11:token=TOKEN;object=KEY?module-path=/path/module.so&pin-source=file:/path/pin, in quotes in a shell.'
const VAULT_FORM =
  'Write vault:https://HOST:8200/MOUNT/KEY, with ?token-file=/path if the token is in a file.'
const PATH_ATTRIBUTES = ['token', 'serial', 'manufacturer', 'model', 'slot-id', 'object', 'id', 'type']
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/

// No refusal here repeats a value, since a mistyped URI may hold a secret.
const badUri = (problem: string, hint: string): Refusal =>
  new Refusal('invalid_input', `the signer's URI ${problem}`, { hint })

function percentDecode(text: string, form: string): Buffer {
  if (/%(?![\da-f]{2})/i.test(text)) throw badUri('has a % without two hex digits after it', form)
  const parts = text.split(/%([\da-f]{2})/i)
  return Buffer.concat(parts.map((part, at) => Buffer.from(part, at % 2 === 1 ? 'hex' : 'utf8')))
}

function readAttributes(pairs: string[], known: string[], form: string): Map<string, Buffer> {
  const attributes = new Map<string, Buffer>()
  for (const pair of pairs.filter((one) => one !== '')) {
    const [, name, value] = /^([\w-]+)=(.+)$/s.exec(pair) ?? []
    if (name === undefined || value === undefined) throw badUri('has a part that is not NAME=VALUE', form)
    if (!known.includes(name)) throw badUri(`has ${quote(name)} where it takes ${known.join(', ')}`, form)
    if (attributes.has(name)) throw badUri(`gives ${name} twice`, form)
    attributes.set(name, percentDecode(value, form))
  }
  return attributes
}

// The URI is stored, and used later from another working folder.
function readPath(attributes: Map<string, Buffer>, name: string, form: string): string | undefined {
  const value = attributes.get(name)?.toString()
  if (value === undefined) return undefined
  const local = /^file:(?:\/\/(?:localhost)?)?(\/(?!\/).*)$/is.exec(value)?.[1]
  const path =
    local === undefined
      ? value
      : fileURLToPath(`file://${local.replace(/[%?#]/g, (sign) => encodeURIComponent(sign))}`)
  if (!isAbsolute(path)) throw badUri(`needs an absolute path as its ${name}`, form)
  return path
}

/** RFC 7512. An attribute that is not understood is refused, since ignoring it could choose another key. */
function parsePkcs11(rest: string): Pkcs11Uri {
  if (/(^|[;?&])pin-value=/i.test(rest)) {
    throw badUri(
      'holds a pin-value, but it is stored and shown',
      `Put the PIN in a file and add pin-source=file:/path, or set ${PIN_VARIABLE}.`,
    )
  }
  const [before = '', ...after] = rest.split('?')
  const path = readAttributes(before.split(';'), PATH_ATTRIBUTES, PKCS11_FORM)
  const query = readAttributes(after.join('?').split('&'), ['module-path', 'pin-source'], PKCS11_FORM)
  const text = (name: string): string | undefined => path.get(name)?.toString()
  const modulePath = readPath(query, 'module-path', PKCS11_FORM)
  if (modulePath === undefined) throw badUri('has no module-path', PKCS11_FORM)
  if (!path.has('object') && !path.has('id')) throw badUri('names no key by object or id', PKCS11_FORM)
  if (!/^\d+$/.test(text('slot-id') ?? '0')) throw badUri('needs a decimal slot-id', PKCS11_FORM)
  if (!['private', 'public'].includes(text('type') ?? 'private')) {
    throw badUri('has a type that is not half of a key pair', 'Leave the type out.')
  }
  return {
    kind: 'pkcs11',
    modulePath,
    token: {
      label: text('token'),
      serial: text('serial'),
      manufacturer: text('manufacturer'),
      model: text('model'),
      slotId: text('slot-id')?.replace(/^0+(?=\d)/, ''),
    },
    key: { label: text('object'), id: path.get('id') },
    pinFile: readPath(query, 'pin-source', PKCS11_FORM),
  }
}

function parseVault(rest: string): VaultUri {
  const url = URL.canParse(rest) ? new URL(rest) : undefined
  if (url === undefined || !['https:', 'http:'].includes(url.protocol) || url.hash !== '') {
    throw badUri('has no https address of a key after vault:', VAULT_FORM)
  }
  if (url.username !== '' || url.password !== '' || url.searchParams.has('token')) {
    throw badUri(
      'holds a secret, but it is stored and shown',
      `Put the token in a file and add ?token-file=/path, or set ${TOKEN_VARIABLE}.`,
    )
  }
  if (url.protocol === 'http:' && !LOOPBACK.test(url.hostname)) {
    throw badUri('would send the token unencrypted', 'Use https. Only a Vault on loopback may use http.')
  }
  const segments = url.pathname.split('/').filter((segment) => segment !== '')
  const key = segments.pop()
  if (key === undefined || segments.length === 0) throw badUri('needs a mount and a key', VAULT_FORM)
  const query = readAttributes(url.search.slice(1).split('&'), ['token-file'], VAULT_FORM)
  const tokenFile = readPath(query, 'token-file', VAULT_FORM)
  return { kind: 'vault', origin: url.origin, mount: segments.join('/'), key, tokenFile }
}

export function parseSignerUri(uri: string): Pkcs11Uri | VaultUri {
  const [, scheme, rest = ''] = /^(pkcs11|vault):(.*)$/is.exec(uri.trim()) ?? []
  if (scheme === undefined)
    throw badUri('starts with neither pkcs11: nor vault:', `${PKCS11_FORM} ${VAULT_FORM}`)
  return scheme.toLowerCase() === 'vault' ? parseVault(rest) : parsePkcs11(rest)
}
