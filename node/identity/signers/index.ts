import { isStrongPoint } from '../../../did/ed25519.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Connect } from './device.ts'
import { DeviceKey, type ExternalKey } from './key.ts'
import { connectPkcs11 } from './pkcs11.ts'
import { parseSignerUri } from './uri.ts'
import { connectVault } from './vault.ts'

export type { ExternalKey } from './key.ts'
export { SIGNER_SECRETS } from './secret.ts'

function connectorOf(uri: string, env: NodeJS.ProcessEnv): Connect {
  const parsed = parseSignerUri(uri)
  return parsed.kind === 'vault'
    ? (publicKey) => connectVault(parsed, env, publicKey)
    : () => connectPkcs11(parsed, env)
}

/** Asks the device for the key that the URI names (in Vault, its latest version). */
export async function findExternalKey(uri: string, env: NodeJS.ProcessEnv): Promise<ExternalKey> {
  const connect = connectorOf(uri, env)
  const connection = await connect()
  if (!isStrongPoint(connection.publicKey)) {
    await connection.close()
    throw new Refusal('unsupported', "the signer's public key is not an Ed25519 key", {
      hint: 'Generate an Ed25519 key in the device, and name that one.',
    })
  }
  return new DeviceKey(connect, connection.publicKey, connection)
}

/** For a key known already. It connects at first use, so a node starts while its signer is down. */
export function openExternalKey(uri: string, env: NodeJS.ProcessEnv, publicKey: Uint8Array): ExternalKey {
  return new DeviceKey(connectorOf(uri, env), publicKey)
}
