import { resolve } from 'node:path'
import { rootCertificates } from 'node:tls'
import { ConfigError } from '../../../config/error.ts'
import type { Home } from '../../../config/home.ts'
import type { Settings } from '../../../config/settings.ts'
import { readTextFile } from '../../../config/text-file.ts'
import type { Egress } from './egress.ts'
import { HttpEgress } from './http.ts'
import { EgressPolicy } from './policy.ts'

export function createPolicy({ network, url, via }: Settings): EgressPolicy {
  const own = url ?? via
  return new EgressPolicy(network.allow, own === undefined || new URL(own).hostname === 'localhost')
}

/** The authorities that the operator trusts beside the built-in ones. */
export function readAuthorities({ network }: Settings, home: Home): string | undefined {
  const ca = network.ca === undefined ? undefined : readTextFile(resolve(home.path, network.ca))
  if (ca?.includes('-----BEGIN CERTIFICATE-----') === false) {
    const message = `${network.ca}, which network.ca names, holds no certificate`
    throw new ConfigError('invalid_setting', message, 'Give the certificate of the authority, in PEM form.')
  }
  return ca
}

/** The built-in roots with the operator's, where there are any of those. */
export function trustedRoots(settings: Settings, home: Home): string[] | undefined {
  const ca = readAuthorities(settings, home)
  return ca === undefined ? undefined : [...rootCertificates, ca]
}

export function createEgress(policy: EgressPolicy, settings: Settings, home: Home): Egress {
  return new HttpEgress({ policy, ca: readAuthorities(settings, home) })
}
