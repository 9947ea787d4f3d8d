// What each kind of service gives to become offers.
import type { Json, JsonObject } from '../../../did/json.ts'
import { quote, Refusal } from '../../../did/refusal.ts'
import { listNames, toName } from '../outward/remote.ts'

/** A tool, an operation or a skill. */
export interface Piece {
  name: string
  description: string
  tags: string[]
  inputSchema?: Json | undefined
  outputSchema?: Json | undefined
  /** Where its requests go, unless it is a command. */
  url?: string | undefined
  call: JsonObject
}

export type ExtraHeaders = Record<string, string>

/** Those that `only` names, by their own names or by those that they would have here. Without any, all. */
export function choose<One>(
  all: One[],
  namesOf: (one: One) => string[],
  only: string[],
  what: string,
): One[] {
  const names = listNames(all.map((one) => namesOf(one)[0] as string))
  if (all.length === 0) throw new Refusal('not_found', `the service has no ${what}s`)
  const chosen = only.map((name) => {
    const found = all.find((one) => namesOf(one).some((own) => own === name || toName(own) === name))
    if (found !== undefined) return found
    throw new Refusal('not_found', `the service has no ${what} named ${quote(name)}; it has ${names}`)
  })
  return only.length === 0 ? all : [...new Set(chosen)]
}

/** The operator's headers may hold a secret, so a document cannot send them to a host of its own choice. */
export function checkServer(source: string, server: string): void {
  const origins = [source, server].map((url) =>
    new URL(url).origin.replace(/\/\/(127\.0\.0\.1|\[::1\])/, '//localhost'),
  )
  if (origins[0] === origins[1]) return
  throw new Refusal('forbidden', `${source} has its requests go to another host, ${origins[1]}`, {
    hint: `If that is right, say so with --server ${server}`,
  })
}
