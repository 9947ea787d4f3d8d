import { existsSync } from 'node:fs'
import { writePrivateFile } from '../../../config/home.ts'
import { readTextFile } from '../../../config/text-file.ts'
import { hashText } from '../../../did/digest.ts'
import { Refusal } from '../../../did/refusal.ts'
import { timestamp } from '../../../did/time.ts'
import type { Base } from '../core.ts'
import { Table } from '../store/table.ts'
import type { Work } from '../work.ts'
import { randomHex } from '../world.ts'
import type { Principal } from './operation.ts'

export interface TokenInfo {
  name: string
  /** A token for `a2a` names an outside caller, and opens nothing of the local API. */
  scope: 'agent' | 'admin' | 'a2a'
  peers: string[]
  spaces?: string[] | undefined
  mayShare?: true | undefined
  readOnly?: true | undefined
  createdAt: string
}

/** The operator, through the token in the home or from inside the process. */
export const OPERATOR: Principal = { scope: 'admin', name: '(home)' }

/** Only hashes are stored and compared, so neither the store nor a timing gives a token away. */
export class Tokens {
  readonly #base: Base
  readonly #table = new Table<TokenInfo & { hash: string }>('token/')
  #byHash = new Map<string, Principal>()
  #callers = new Map<string, string>()
  readonly #onRevoked = new Set<{ hash: string; notify: () => void }>()
  #homeHash = ''

  constructor(base: Base) {
    this.#base = base
    this.#table.onChange(() => {
      this.#byHash = new Map()
      this.#callers = new Map()
      for (const { hash, name, scope, peers, spaces, mayShare, readOnly } of this.#table.all()) {
        if (scope === 'a2a') this.#callers.set(hash, name)
        else this.#byHash.set(hash, { name, scope, peers, spaces, mayShare, readOnly })
      }
      for (const { hash, notify } of this.#onRevoked) if (!this.#byHash.has(hash)) notify()
    })
  }

  async load(): Promise<void> {
    const { home, store } = this.#base
    let token = existsSync(home.adminToken) ? readTextFile(home.adminToken).trim() : ''
    if (token === '') {
      token = this.#mint('admin')
      writePrivateFile(home.adminToken, `${token}\n`)
    }
    this.#homeHash = hashText(token)
    await this.#table.load(store)
  }

  find(token: string): Principal | undefined {
    const hash = hashText(token)
    return hash === this.#homeHash ? OPERATOR : this.#byHash.get(hash)
  }

  /** The name of a token for A2A. */
  findCaller(token: string): string | undefined {
    return this.#callers.get(hashText(token))
  }

  isCaller(name: string): boolean {
    return this.#table.get(name)?.scope === 'a2a'
  }

  /** Tells when a stored token is revoked, until the function that it returns is called. */
  watch(token: string, notify: () => void): () => void {
    const watcher = { hash: hashText(token), notify }
    if (this.#byHash.has(watcher.hash)) this.#onRevoked.add(watcher)
    return () => void this.#onRevoked.delete(watcher)
  }

  /** Gives a test of whether a principal's present token is still good. Another of the same name does not count. */
  follow(principal: Principal): () => boolean {
    const hash = this.#table.get(principal.name)?.hash ?? ''
    return () => principal === OPERATOR || this.#byHash.has(hash)
  }

  /** Read through the work, so that what a token asked for commits before its revocation or not at all. */
  async isLive(work: Work, principal: Principal): Promise<boolean> {
    if (principal === OPERATOR) return true
    const row = await work.get<TokenInfo>(this.#table.keyOf(principal.name))
    return row?.scope === principal.scope
  }

  /** Tells of each token that is stored from now on. */
  onCreate(listener: (token: TokenInfo) => void): void {
    this.#table.onChange((row) => row && listener(row))
  }

  list(): TokenInfo[] {
    return this.#table.all().map(({ hash: _hash, ...info }) => info)
  }

  async create(wanted: Omit<TokenInfo, 'createdAt'>, by: Principal): Promise<TokenInfo & { token: string }> {
    const token = this.#mint(wanted.scope)
    const key = this.#table.keyOf(wanted.name)
    return this.#base.transact(async (work) => {
      if ((await work.getText(key)) !== undefined) {
        throw new Refusal('conflict', `there is already a token named ${wanted.name}`, {
          hint: `Choose another name, or first run "anp-node token revoke ${wanted.name}".`,
        })
      }
      const info = { ...wanted, createdAt: timestamp(work.now) }
      work.put(key, { ...info, hash: hashText(token) })
      work.audit('token.created', { ...wanted, by: by.name })
      return { ...info, token }
    })
  }

  async revoke(name: string, by: Principal): Promise<void> {
    const key = this.#table.keyOf(name)
    await this.#base.transact(async (work) => {
      if ((await work.getText(key)) === undefined) {
        throw new Refusal('not_found', `there is no token named ${name}`, {
          hint: 'See "anp-node token list".',
        })
      }
      work.delete(key)
      work.audit('token.revoked', { name, by: by.name })
    })
  }

  #mint(scope: string): string {
    return `anp_${scope}_${randomHex(this.#base.random, 24)}`
  }
}
