import type { Pool } from 'undici'
import { readTextFile } from '../../../config/text-file.ts'
import { codeOf, messageOf, quote, Refusal } from '../../../did/refusal.ts'
import { ANSWER_TIMEOUT_MS } from './device.ts'
import { readSecretFile, TOKEN_VARIABLE } from './secret.ts'
import type { VaultUri } from './uri.ts'

/** A key's description lists every version, at some 200 bytes each. */
const MAX_ANSWER_BYTES = 1024 * 1024

function readToken({ tokenFile }: VaultUri, env: NodeJS.ProcessEnv): string {
  const token = (
    tokenFile === undefined ? env[TOKEN_VARIABLE] : readSecretFile(tokenFile, 'Vault token')
  )?.trim()
  if (token !== undefined && /^[!-~]+$/.test(token)) return token
  throw new Refusal(
    'unauthorized',
    token ? 'the Vault token has characters that no token has' : 'there is no Vault token',
    {
      hint: `Start the node with ${TOKEN_VARIABLE} set to the token alone, or put it in a file and add ?token-file=/path to the URI.`,
    },
  )
}

function readAuthority({ VAULT_CACERT }: NodeJS.ProcessEnv): { ca?: string } {
  try {
    return VAULT_CACERT ? { ca: readTextFile(VAULT_CACERT) } : {}
  } catch (cause) {
    throw new Refusal('invalid_input', `VAULT_CACERT is of no use: ${messageOf(cause)}`, {
      hint: "Set it to a PEM file with the certificate of Vault's authority.",
    })
  }
}

function parseAnswer(text: string): { data?: unknown; errors?: unknown } {
  try {
    return JSON.parse(text) ?? {}
  } catch {
    return {}
  }
}

/** The operator typed this address, so it does not go through the egress rules that guard against peers. */
export class VaultClient {
  readonly #uri: VaultUri
  readonly #env: NodeJS.ProcessEnv
  readonly #pool: Pool
  #token: string

  static async open(uri: VaultUri, env: NodeJS.ProcessEnv): Promise<VaultClient> {
    const token = readToken(uri, env)
    const { Pool } = await import('undici')
    const connect = { ...readAuthority(env), timeout: ANSWER_TIMEOUT_MS }
    return new VaultClient(
      uri,
      env,
      token,
      new Pool(uri.origin, { connect, maxResponseSize: MAX_ANSWER_BYTES }),
    )
  }

  private constructor(uri: VaultUri, env: NodeJS.ProcessEnv, token: string, pool: Pool) {
    this.#uri = uri
    this.#env = env
    this.#token = token
    this.#pool = pool
  }

  /** Gives the `data` of the answer. */
  async ask(action: 'keys' | 'sign', body?: object): Promise<unknown> {
    const path = `${this.#uri.mount}/${action}/${this.#uri.key}`
    const sent = this.#token
    let answer = await this.#request(path, body)
    if (answer.status === 403) {
      // Vault Agent replaces the file before the old token expires, so no signature need fail over that.
      this.#token = readToken(this.#uri, this.#env)
      if (this.#token !== sent) answer = await this.#request(path, body)
    }
    const { data, errors } = parseAnswer(answer.text)
    if (answer.status === 200) return data
    const said = Array.isArray(errors) ? errors.filter((one) => typeof one === 'string').join('; ') : ''
    throw this.#refusalOf(answer.status, said.replaceAll(this.#token, '…').replace(/\s+/g, ' ').trim())
  }

  close(): Promise<void> {
    return this.#pool.destroy()
  }

  async #request(path: string, body: object | undefined): Promise<{ status: number; text: string }> {
    const namespace = this.#env.VAULT_NAMESPACE
    const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS)
    try {
      const answer = await this.#pool.request({
        method: body === undefined ? 'GET' : 'POST',
        path: `/v1/${path}`,
        headers: {
          'x-vault-token': this.#token,
          'x-vault-request': 'true',
          ...(namespace ? { 'x-vault-namespace': namespace } : {}),
          ...(body === undefined ? {} : { 'content-type': 'application/json' }),
        },
        body: body === undefined ? null : JSON.stringify(body),
        signal,
      })
      return { status: answer.statusCode, text: await answer.body.text() }
    } catch (cause) {
      const reason = signal.aborted
        ? `${ANSWER_TIMEOUT_MS / 1000} s passed`
        : messageOf(cause) || codeOf(cause)
      throw new Refusal('unavailable', `Vault at ${this.#uri.origin} gave no usable answer: ${reason}`, {
        hint: /CERT|SIGNATURE/.test(codeOf(cause) ?? '')
          ? "Set VAULT_CACERT to the certificate of Vault's authority, and use a host name that its certificate lists."
          : 'Check that Vault is running at that address.',
        cause,
      })
    }
  }

  #refusalOf(status: number, said: string): Refusal {
    const { origin, mount, key } = this.#uri
    const answered = `Vault at ${origin} answered ${status}${said === '' ? '' : ` ${quote(said, 200)}`}`
    if (status === 401 || status === 403) {
      return new Refusal('unauthorized', answered, {
        hint: `Give a token that has not expired, with "read" on ${mount}/keys/${key} and "update" on ${mount}/sign/${key}.`,
      })
    }
    if (status === 404) {
      return new Refusal(
        'not_found',
        `Vault at ${origin} has no key ${quote(key)} in the mount ${quote(mount)}`,
        {
          hint: `The URI ends in /MOUNT/KEY, without v1 or keys. To make the key: vault write ${mount}/keys/${key} type=ed25519`,
        },
      )
    }
    const hint =
      status >= 300 && status < 400
        ? 'The token does not follow redirects. Name the active server, or one that forwards requests to it.'
        : 'Check "vault status", and unseal Vault if it is sealed.'
    return new Refusal('unavailable', answered, { hint })
  }
}
