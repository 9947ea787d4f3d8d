// What a store's URL asks of TLS. Left to the driver, most modes would print a warning and are to check less in its
// next version, and a certificate's file that is missing for a moment would throw where nothing can catch it.
import { readFileSync } from 'node:fs'
import type { ConnectionOptions } from 'node:tls'
import { codeOf, messageOf } from '../../../../did/refusal.ts'

const FILES = { sslrootcert: 'ca', sslcert: 'cert', sslkey: 'key' } as const
/** The parameters of the URL that are read here, and that the driver must not see. */
export const TLS_PARAMETERS = ['ssl', 'sslmode', 'sslnegotiation', 'uselibpqcompat', ...Object.keys(FILES)]
/** As in libpq, this `sslrootcert` names no file, but the authorities that are trusted anyway. */
const SYSTEM = 'system'

type Given = Partial<Record<string, string>>
type Check = 'no TLS' | 'nothing' | 'issuer' | 'issuer and host'

/** A mode that is not known checks all, so that a slip of the pen never sends a password in the clear. */
function checkOf(given: Given, env: NodeJS.ProcessEnv): Check {
  const mode = modeOf(given, env)
  if (mode === 'disable') return 'no TLS'
  if (given.uselibpqcompat !== 'true' || !given.sslmode || given.sslrootcert === SYSTEM)
    return mode === 'no-verify' ? 'nothing' : 'issuer and host'
  if (mode === 'prefer') return 'nothing'
  if (mode === 'require') return given.sslrootcert ? 'issuer' : 'nothing'
  if (mode !== 'verify-ca') return 'issuer and host'
  // Anyone can get a certificate from a public authority.
  if (!given.sslrootcert) throw new Error('sslmode=verify-ca needs sslrootcert')
  return 'issuer'
}

function modeOf(given: Given, { PGSSLMODE }: NodeJS.ProcessEnv): string {
  if (given.sslmode) return given.sslmode
  if (Object.keys(FILES).some((name) => given[name])) return 'verify-full'
  if (given.ssl === 'no-verify') return given.ssl
  if (given.ssl !== undefined) return ['', '0', 'false'].includes(given.ssl) ? 'disable' : 'verify-full'
  if (given.sslnegotiation === 'direct') return 'verify-full'
  return !PGSSLMODE || PGSSLMODE === 'allow' ? 'disable' : PGSSLMODE
}

function readFiles(given: Given): ConnectionOptions {
  const options: ConnectionOptions = {}
  for (const [name, member] of Object.entries(FILES)) {
    const path = given[name]
    if (!path || (member === 'ca' && path === SYSTEM)) continue
    try {
      options[member] = readFileSync(path, 'utf8')
    } catch (error) {
      throw new Error(`its ${name} ${path} cannot be read (${codeOf(error) ?? messageOf(error)})`)
    }
  }
  return options
}

/** Gives the options for each new connection. Renewed files are taken up, and while one is missing the last serve. */
export function tlsFor(given: Given, env: NodeJS.ProcessEnv): () => ConnectionOptions | false {
  let files: ConnectionOptions | undefined
  return () => {
    const check = checkOf(given, env)
    if (check === 'no TLS') return false
    try {
      files = readFiles(given)
    } catch (error) {
      if (files === undefined) throw error
    }
    return {
      ...files,
      ...(check === 'nothing' && { rejectUnauthorized: false }),
      ...(check === 'issuer' && { checkServerIdentity: () => undefined }),
    }
  }
}
