import { resolve } from 'node:path'
import { createSecureContext } from 'node:tls'
import { ConfigError } from '../config/error.ts'
import type { Home } from '../config/home.ts'
import type { Settings } from '../config/settings.ts'
import { readTextFile } from '../config/text-file.ts'
import { messageOf } from '../did/refusal.ts'
import { type Certified, type Listener, listen } from './core/http.ts'

const DEFAULT_PORT = 7400
const LOOPBACK = '127.0.0.1'
// A longer path is cut short without a word, and the socket lands under another name.
const MAX_SOCKET_PATH_BYTES = process.platform === 'linux' ? 107 : 103

/** The port of the public listener. 0 asks for any free one. */
export function publicPort({ port, url, tls }: Settings): number {
  if (port !== undefined || url === undefined) return port ?? DEFAULT_PORT
  const { protocol, port: inUrl } = new URL(url)
  // Behind a proxy, the URL's port is the proxy's.
  if (protocol === 'https:' && tls.cert === undefined) return DEFAULT_PORT
  return Number(inUrl || (protocol === 'https:' ? 443 : 80))
}

export function publicUrl({ didMethod, url }: Settings, port: number): string | undefined {
  return didMethod === 'key' ? undefined : (url ?? new URL(`http://localhost:${port}`).origin)
}

/** Plain HTTP stays on loopback, where a proxy or a second local node can reach it, unless the operator says. */
export function publicHost({ host, url, tls }: Settings): string {
  const isPublic = tls.cert !== undefined && url !== undefined && new URL(url).hostname !== 'localhost'
  return host ?? (isPublic ? '::' : LOOPBACK)
}

/** A listener would take 0 for any free port, and the DID would keep the 0 for good. */
export function checkUrlPort(url: string): void {
  if (new URL(url).port !== '0') return
  throw new ConfigError('invalid_setting', `no peer can reach ${url}`, 'Give the URL a port other than 0.')
}

export function checkAddresses(settings: Settings, home: Home): void {
  const { url, via, didMethod, tls, keys, handle } = settings
  for (const one of [url, via]) if (one !== undefined) checkUrlPort(one)
  let fault: [message: string, hint: string] | undefined
  if (didMethod === 'key' && url !== undefined)
    fault = ['a did:key node has no URL', 'Leave out --url, or --did-method key.']
  else if (didMethod === 'key' && (keys.signer ?? keys.rootSigner) !== undefined)
    fault = ['a did:key node keeps its one key in its home', 'Leave out the signer, or --did-method key.']
  else if ((tls.cert === undefined) !== (tls.key === undefined))
    fault = ['tls.cert and tls.key go together', 'Set both, or neither.']
  else if (tls.cert !== undefined && via === undefined && !url?.startsWith('https:'))
    fault = ['a certificate needs an https URL', 'Give --url https://… too.']
  else if (handle !== undefined && via === undefined && !/^https:\/\/[^:/]+\.[^:/]+(\/|$)/.test(url ?? ''))
    fault = [
      'a handle is <label>.<domain>, and is served on port 443',
      'It needs --url https://<domain>, with no port.',
    ]
  if (fault !== undefined) throw new ConfigError('invalid_setting', ...fault)
  // `init` does not listen, and must not save a pair that no start could use.
  readTls(settings, home)
}

export function readTls({ tls }: Settings, home: Home): Certified | undefined {
  if (tls.cert === undefined || tls.key === undefined) return undefined
  const pair = {
    cert: readTextFile(resolve(home.path, tls.cert)),
    key: readTextFile(resolve(home.path, tls.key)),
  }
  try {
    createSecureContext(pair)
    return pair
  } catch (error) {
    const hint = 'Give a certificate chain and its own unencrypted key, both in PEM form.'
    throw new ConfigError('invalid_setting', `tls.cert and tls.key cannot be used: ${messageOf(error)}`, hint)
  }
}

const PORT_CURES = {
  start: 'Choose another with --port; a second node on this machine needs its own --api-port too.',
  did: "This port is part of the node's DID. Stop what uses it, or make a new node with another --home and --port.",
  move: 'Nothing has changed. Free that port, or give a URL with another.',
}

/** What decided on a port, and so what can be done if it is taken. */
export type PortSource = keyof typeof PORT_CURES

export function listenPublic(
  settings: Settings,
  home: Home,
  port: number,
  source: PortSource,
): Promise<Listener> {
  // Without a host, Node takes every address of whichever IP versions the machine has.
  const host = publicHost(settings)
  return listen(
    { port, host: host === '::' ? undefined : host },
    PORT_CURES[source],
    settings.limits,
    readTls(settings, home),
  )
}

export async function listenApi({ api, limits }: Settings, home: Home): Promise<Listener & { url: string }> {
  if (api.socket !== undefined) {
    const path = resolve(home.path, api.socket)
    const cure = 'Set api.socket to a short path in a folder that exists.'
    if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) {
      const message = `the socket path ${path} is longer than the system's ${MAX_SOCKET_PATH_BYTES} bytes`
      throw new ConfigError('invalid_setting', message, cure)
    }
    return { ...(await listen({ path }, cure, limits)), url: `unix:${path}` }
  }
  const listener = await listen(
    { port: api.port, host: LOOPBACK },
    'Choose another for the local API with --api-port, or for good with api.port in anp-node.yaml.',
    limits,
  )
  return { ...listener, url: `http://${LOOPBACK}:${listener.port}` }
}

export async function listenProbes({
  metrics: { port, host },
  limits,
}: Settings): Promise<Listener | undefined> {
  return port === undefined
    ? undefined
    : listen({ port, host }, 'Choose another metrics.port, or metrics.host.', limits)
}
