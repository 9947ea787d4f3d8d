import { hostname } from 'node:os'
import { ConfigError } from '../../config/error.ts'
import type { Settings } from '../../config/settings.ts'
import { digestOf, hashText } from '../../did/digest.ts'
import type { JsonObject } from '../../did/json.ts'
import { codeOf, Refusal } from '../../did/refusal.ts'
import type { Principal } from '../core/api/operation.ts'
import { Serial } from '../core/serial.ts'
import { pages } from '../core/store/store.ts'
import { backoffMs, type Cancel } from '../core/world.ts'
import type { Identity } from '../identity/index.ts'
import { nameOfAllowance } from '../trust/index.ts'
import { ADDS, SECTIONS, type Section, speaksOf, type Wish, wishesOf } from './wishes.ts'

/** That an entry of the file was applied, and what came of it. */
interface Row {
  section: Section
  name: string
  input: string
  /** The key that it wrote, and the digest of what lay there after. */
  key: string
  value: string
  /** The input of the call that takes it away. */
  undo: JsonObject
  /** Stands for the home whose file it was. */
  by: string
}

const PREFIX = 'declared/'
const FILE: Principal = { scope: 'admin', name: '(settings)' }
const REMOVES: Record<Section, string> = {
  peers: 'peers.remove',
  block: 'blocks.remove',
  allow: 'allow.remove',
  offers: 'offers.remove',
}

/** Keeps the offers, peers and rules that the settings file declares in force. What commands made is left alone. */
export class Declared {
  readonly #identity: Identity
  readonly #turns = new Serial()
  readonly #home: string
  /** The digests of what this home's file says, by the key of each row. */
  #wished = new Map<string, Pick<Row, 'name' | 'input'>>()
  readonly #overruled = new Set<string>()
  #pending: string[] = []
  #failures = 0
  #cancelRetry: Cancel | undefined

  constructor(identity: Identity) {
    const { troubles, jobs, home, store } = identity.core
    this.#identity = identity
    this.#home = hashText(`${hostname()} ${home.path}`)
    troubles.push(() => this.#pending[0] ?? this.#drift())
    store.watch(PREFIX, (key, text) => {
      const wish = this.#wished.get(key)
      if (wish === undefined) return
      if (text !== undefined && (JSON.parse(text) as Row).input === wish.input)
        this.#overruled.delete(wish.name)
      else this.#overruled.add(wish.name)
    })
    jobs.signal.addEventListener('abort', () => this.#cancelRetry?.())
  }

  get saysAnything(): boolean {
    return this.#wished.size > 0
  }

  check(settings: Settings): void {
    wishesOf(this.#identity.core, settings)
  }

  /** Gives the reasons why some are not in force yet. Those are tried again, since a peer may only be down. */
  apply(settings: Settings): Promise<string[]> {
    const { clock, random, jobs, replicas } = this.#identity.core
    return this.#turns.run(async () => {
      this.#cancelRetry?.()
      const isSilent =
        !SECTIONS.some((section) => speaksOf(settings, section)) && (await this.#rows()).size === 0
      this.#pending = isSilent
        ? []
        : await replicas
            .exclusively('declared', () => this.#reconcile(settings))
            .catch((error: unknown) => [explain('the settings file', error)])
      this.#failures = this.#pending.length === 0 ? 0 : this.#failures + 1
      if (this.#failures > 0 && !jobs.signal.aborted)
        this.#cancelRetry = clock.after(backoffMs(random, this.#failures, 1000, 60_000), () =>
          jobs.run('declared', () => this.apply(settings)),
        )
      return this.#pending
    })
  }

  #drift(): string | undefined {
    if (this.#overruled.size === 0) return undefined
    return `another replica's settings file has changed ${[...this.#overruled].join(', ')}; give all replicas the same file`
  }

  async #rows(): Promise<Map<string, Row>> {
    const rows = new Map<string, Row>()
    for await (const page of pages(this.#identity.core.store, { prefix: PREFIX }))
      for (const row of page.map(([, text]) => JSON.parse(text) as Row)) rows.set(row.name, row)
    return rows
  }

  async #reconcile(settings: Settings): Promise<string[]> {
    const { core } = this.#identity
    const [wishes, rows] = [wishesOf(core, settings), await this.#rows()]
    const pending: string[] = []
    this.#wished = new Map(
      wishes.map(({ name, input }) => [PREFIX + hashText(name), { name, input: digestOf(input) }]),
    )
    this.#overruled.clear()
    // A replica whose file has no such section has no opinion of what another's declared.
    const isUnwanted = ({ name, section, by }: Row): boolean =>
      !wishes.some((wish) => wish.name === name) &&
      (core.replicas.id === undefined || by === this.#home || speaksOf(settings, section))
    // Blocks go last and all else first, so that nobody is let in between two steps.
    const unwanted = [...rows.values()].filter(isUnwanted)
    for (const row of unwanted) if (row.section !== 'block') await this.#remove(row)
    for (const section of SECTIONS) {
      const put = (wish: Wish): Promise<unknown> =>
        this.#put(wish, rows.get(wish.name)).catch((error: unknown) =>
          pending.push(explain(wish.name, error)),
        )
      await Promise.all(wishes.filter((wish) => wish.section === section).map(put))
    }
    if (pending.some((reason) => reason.startsWith('block '))) return pending
    const kept = [...(await this.#rows()).values()].filter((row) => !isUnwanted(row))
    for (const row of unwanted)
      if (row.section === 'block')
        await this.#remove(
          row,
          kept.some(({ key }) => key === row.key),
        )
    return pending
  }

  async #put({ section, name, input }: Wish, before: Row | undefined): Promise<void> {
    const { core, peers } = this.#identity
    const valueAt = async (key: string): Promise<string> => hashText((await core.store.get(key)) ?? '')
    if (before?.input === digestOf(input) && before.value === (await valueAt(before.key))) return
    const add = (): Promise<unknown> => core.api.invoke(ADDS[section], input, { principal: FILE })
    const made = (await add().catch(async (error: unknown) => {
      if (
        section !== 'peers' ||
        codeOf(error) !== 'conflict' ||
        peers.saved.get(input.name as string) === undefined
      )
        throw error
      // A URL stands for whichever node answers there, and another that has taken it must not inherit the name.
      if (before?.input === digestOf(input) && /^http/.test(input.peer as string)) throw error
      await core.api.invoke(REMOVES.peers, { name: input.name }, { principal: FILE })
      return add()
    })) as { name: string; rule: string; what: 'grants'; space?: string }
    const { rule, what, space } = made
    const [key, undo] = {
      peers: [`peer/${hashText(made.name ?? '')}`, { name: made.name }],
      offers: [`offer/${hashText(made.name ?? '')}`, { name: made.name }],
      block: [`block/${hashText(rule ?? '')}`, { who: rule }],
      allow: [
        `allowance/${hashText(nameOfAllowance({ what, rule, grants: space === undefined ? undefined : { space } }))}`,
        { what, who: rule, space },
      ],
    }[section] as [string, JsonObject]
    const row: Row = {
      section,
      name,
      input: digestOf(input),
      key,
      value: await valueAt(key),
      undo,
      by: this.#home,
    }
    await core.transact((work) => work.put(PREFIX + hashText(name), row))
  }

  async #remove({ section, name, undo }: Row, isStillMeant = false): Promise<void> {
    const { api, transact } = this.#identity.core
    if (!isStillMeant) {
      await api.invoke(REMOVES[section], undo, { principal: FILE }).catch((error: unknown) => {
        if (codeOf(error) !== 'not_found') throw error
      })
    }
    await transact((work) => work.delete(PREFIX + hashText(name)))
  }
}

function explain(name: string, error: unknown): string {
  if (error instanceof Refusal || error instanceof ConfigError)
    return `${name} is not in force yet: ${error.message}`
  throw error
}
