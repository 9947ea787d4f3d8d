import { setTimeout as sleep } from 'node:timers/promises'
import type { Problem } from '../errors.ts'
import { type Daemon, expectThat, type Scene } from './stage.ts'

const TYPE = 'AuditedSupplier'
const PATIENCE_MS = 30_000

/** The directory's node vouches for the requester, and then changes its mind. */
export async function vouch(
  { step }: Scene,
  issuer: Daemon,
  requester: Daemon,
  worker: Daemon,
): Promise<void> {
  const handler = { type: 'exec', command: 'echo 1200 in stock' } as const
  await worker.client.offers.add({ name: 'stock', handler, allow: [`credential:${TYPE}@${issuer.did}`] })
  const ask = (): Promise<{ output?: unknown; error?: Problem | undefined }> =>
    requester.client.delegate(worker.did, 'stock', '').catch((error: Problem) => ({ error }))

  const { id, credential } = await issuer.client.credentials.issue({ subject: requester.did, type: TYPE })
  await requester.client.credentials.add({ credential })
  const { output } = await ask()
  expectThat(typeof output === 'string', 'a credential admits its holder')
  step(
    `A credential: an offer admits any ${TYPE} for whom a third node vouches`,
    `issuer     ${issuer.did}`,
    `output: ${output.trim()}`,
  )

  await issuer.client.credentials.revoke({ id })
  const revokedAt = performance.now()
  let { error } = await ask()
  while (error?.code !== 'credential_revoked' && performance.now() - revokedAt < PATIENCE_MS) {
    await sleep(100)
    ;({ error } = await ask())
  }
  expectThat(error?.code === 'credential_revoked', 'a revoked credential is refused')
  const seconds = ((performance.now() - revokedAt) / 1000).toFixed(1)
  step(
    `The issuer revokes it, and ${seconds} s later the worker refuses (here within 2 s, by default within 60)`,
    `${error.code}: ${error.message.split(';')[0]}`,
  )
}
