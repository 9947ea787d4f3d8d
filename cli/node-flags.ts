import { resolve } from 'node:path'
import { type Command, InvalidArgumentError, Option } from 'commander'
import type { SettingsInput } from '../config/settings.ts'
import { collect } from './arguments.ts'

export interface NodeFlags {
  name?: string
  url?: string
  port?: number
  apiPort?: number
  didMethod?: 'wba' | 'web' | 'key'
  tlsCert?: string
  tlsKey?: string
  signer?: string
  rootSigner?: string
  p2p?: string[]
  via?: string
  hub?: string[]
  directory?: string[]
  handle?: string
  a2a?: boolean
  store?: string
}

function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text)
  throw new InvalidArgumentError('Write a port number, or 0 for any free one.')
}

/** The flags of `init`, which `start` takes too. */
export function withNodeFlags(command: Command): Command {
  return command
    .option('--name <name>', "the agent's name in its description")
    .option(
      '--url <url>',
      'where peers reach it, such as https://agent.example.com (default: http://localhost:<port>)',
    )
    .option('--port <port>', 'the public port; 0 takes any free one (default: 7400)', port)
    .option('--api-port <port>', "the local API's port, on loopback (default: 7401)", port)
    .addOption(
      new Option(
        '--did-method <method>',
        'key needs no domain, and is called only with --p2p (default: wba)',
      ).choices(['wba', 'web', 'key']),
    )
    .option(
      '--tls-cert <file>',
      'serve HTTPS with this certificate chain; without it, put a TLS proxy in front',
    )
    .option('--tls-key <file>', "the certificate's private key")
    .option(
      '--signer <uri>',
      'use this pkcs11: or vault: key as the signing key, which then never enters the process',
    )
    .option('--root-signer <uri>', 'the same for the root key')
    .option('--p2p <multiaddr>', 'listen on libp2p too, such as /ip4/0.0.0.0/tcp/7402; repeatable', collect)
    .option(
      '--via <hub>',
      'be reached through a hub, with no domain or open port: its URL, or the link of its invitation',
    )
    .option(
      '--hub <who>',
      'be a hub, and say who may join it, or "invited"; repeatable, and implies --p2p',
      collect,
    )
    .option('--directory <who>', 'be a directory, and say who may be listed in it; repeatable', collect)
    .option(
      '--store <url>',
      'keep everything in PostgreSQL, as in postgres://user@host/database, where replicas can share it',
    )
    .option('--handle <label>', 'publish the handle <label>.<host of its URL>')
    .option('--a2a', 'publish an agent card, and serve the offers to A2A clients too')
    .option('--no-a2a', 'stop doing so')
}

export function settingsOf({
  name,
  url,
  port,
  apiPort,
  didMethod,
  tlsCert,
  tlsKey,
  signer,
  rootSigner,
  p2p,
  via,
  hub,
  directory,
  handle,
  a2a,
  store,
}: NodeFlags): SettingsInput {
  const tls = { cert: tlsCert && resolve(tlsCert), key: tlsKey && resolve(tlsKey) }
  const reach = { p2p: { listen: p2p }, via, hub: { allow: hub }, directory: { allow: directory }, handle }
  return {
    ...reach,
    bridges: { a2a },
    store: { url: store },
    name,
    url,
    port,
    didMethod,
    api: { port: apiPort },
    tls,
    keys: { signer, rootSigner },
  }
}

export function secretNotice(secretPath: string): string {
  return `No passphrase is set, so the keys are encrypted under a secret kept at ${secretPath}. Back it up with the home.`
}
