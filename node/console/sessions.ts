import { LRUCache } from 'lru-cache'
import { z } from 'zod'
import { hashText } from '../../did/digest.ts'
import { Refusal } from '../../did/refusal.ts'
import { timestamp } from '../../did/time.ts'
import { defineOperation, type Principal } from '../core/api/operation.ts'
import type { Core } from '../core/core.ts'
import { randomHex } from '../core/world.ts'

interface Pass {
  principal: Principal
  /** Whether the token that it came of is still good. */
  isBacked: () => boolean
  untilMs: number
}

const LINK_MS = 5 * 60_000
const SESSION_MS = 12 * 3_600_000
const MAX_PASSES = 1000

/**
 * A session stands for the token that made its link, and ends with that. None is stored: once the node has stopped,
 * another program may have its port, and with that whatever a browser keeps for it.
 */
export class Sessions {
  readonly #core: Core
  readonly #links = new LRUCache<string, Pass>({ max: MAX_PASSES })
  readonly #sessions = new LRUCache<string, Pass>({ max: MAX_PASSES })

  constructor(core: Core) {
    this.#core = core
  }

  link(principal: Principal): { url: string; expiresAt: string } {
    const { api, clock } = this.#core
    if (!api.url.startsWith('http://'))
      throw new Refusal('unsupported', 'a browser cannot reach the local API, which has no port', {
        hint: 'Remove api.socket from the settings, and restart the node.',
      })
    const untilMs = clock.now() + LINK_MS
    const code = this.#add(this.#links, { principal, isBacked: api.tokens.follow(principal), untilMs })
    // A browser sends no server the fragment.
    return { url: `${api.url}/console/#code=${code}`, expiresAt: timestamp(untilMs) }
  }

  /** Spends a link's code, and gives the token of a session. */
  async begin(code: string): Promise<string> {
    const { clock, transact } = this.#core
    const link = this.#read(this.#links, code)
    if (link === undefined)
      throw new Refusal('unauthorized', 'this link has been used, or has expired', {
        hint: 'Run "anp-node console" for a new one.',
      })
    this.#links.delete(hashText(code))
    await transact((work) => work.audit('console.opened', { by: link.principal.name }))
    return this.#add(this.#sessions, { ...link, untilMs: clock.now() + SESSION_MS })
  }

  /** A token for a process of the node's own that acts for this principal. */
  lend(principal: Principal): string {
    const { api, clock } = this.#core
    return this.#add(this.#sessions, {
      principal,
      isBacked: api.tokens.follow(principal),
      untilMs: clock.now() + SESSION_MS,
    })
  }

  find(token: string): Principal | undefined {
    return this.#read(this.#sessions, token)?.principal
  }

  end(token: string): void {
    this.#sessions.delete(hashText(token))
  }

  #add(passes: LRUCache<string, Pass>, pass: Pass): string {
    const secret = `anp_console_${randomHex(this.#core.random, 24)}`
    passes.set(hashText(secret), pass)
    return secret
  }

  #read(passes: LRUCache<string, Pass>, secret: string): Pass | undefined {
    const pass = passes.get(hashText(secret))
    return pass !== undefined && this.#core.clock.now() < pass.untilMs && pass.isBacked() ? pass : undefined
  }
}

export const sessionOperations = {
  'console.link': defineOperation({
    route: 'POST /v1/console/links',
    summary: 'Make a link that signs a browser in to the console, once',
    scope: 'admin',
    input: z.strictObject({}),
    output: z.object({ url: z.string(), expiresAt: z.string() }),
    handle: (_input, { principal }, sessions: Sessions) => sessions.link(principal),
  }),
}
