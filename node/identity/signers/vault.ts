import { z } from 'zod'
import { quote, Refusal } from '../../../did/refusal.ts'
import type { Connection } from './device.ts'
import type { VaultUri } from './uri.ts'
import { VaultClient } from './vault-client.ts'

const Kind = z.object({ type: z.string(), derived: z.boolean().optional() })
const Versions = z.object({
  latest_version: z.number(),
  keys: z.record(z.string(), z.object({ public_key: z.string() })),
})
const Signed = z.object({ signature: z.string().regex(/^vault:v\d+:/) })

function read<Shape extends z.ZodType>(
  shape: Shape,
  data: unknown,
  { origin, mount }: VaultUri,
): z.output<Shape> {
  const parsed = shape.safeParse(data)
  if (parsed.success) return parsed.data
  throw new Refusal('unavailable', `${origin} does not answer as Vault's transit engine does`, {
    hint: `Check the address, and that "vault secrets list" shows ${mount}/ as transit.`,
  })
}

function chooseVersion(
  data: unknown,
  uri: VaultUri,
  wanted: Uint8Array | undefined,
): { version: number; publicKey: Uint8Array } {
  const { type, derived } = read(Kind, data, uri)
  if (type !== 'ed25519' || derived === true) {
    throw new Refusal(
      'unsupported',
      `the key ${quote(uri.key)} is ${derived ? 'derived' : quote(type)}, not plain Ed25519`,
      {
        hint: `Make another: vault write ${uri.mount}/keys/NAME type=ed25519`,
      },
    )
  }
  const { latest_version, keys } = read(Versions, data, uri)
  const chosen = Object.entries(keys)
    .map(([version, key]) => ({ version: Number(version), publicKey: Buffer.from(key.public_key, 'base64') }))
    .find(({ version, publicKey }) =>
      wanted === undefined ? version === latest_version : publicKey.equals(wanted),
    )
  if (chosen !== undefined) return chosen
  throw new Refusal('not_found', `no version of ${quote(uri.key)} in Vault is the node's key`, {
    hint: "Lower the key's min_decryption_version if it hides that version, or rotate the node to a new key.",
  })
}

export async function connectVault(
  uri: VaultUri,
  env: NodeJS.ProcessEnv,
  wanted?: Uint8Array,
): Promise<Connection> {
  const client = await VaultClient.open(uri, env)
  try {
    const { version, publicKey } = chooseVersion(await client.ask('keys'), uri, wanted)
    return {
      publicKey,
      async sign(message) {
        // Without a version Vault would use its latest, which peers do not know.
        const request = { input: Buffer.from(message).toString('base64'), key_version: version }
        const { signature } = read(Signed, await client.ask('sign', request), uri)
        return Buffer.from(signature.slice(signature.lastIndexOf(':') + 1), 'base64')
      },
      close: () => client.close(),
    }
  } catch (error) {
    await client.close()
    throw error
  }
}
