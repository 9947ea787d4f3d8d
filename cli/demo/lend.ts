import type { Problem } from '../errors.ts'
import { type Daemon, expectThat, type Scene } from './stage.ts'

const SPACE = 'orders'

/** One node lends the other a space of its memory, and takes it back. */
export async function lend({ step }: Scene, owner: Daemon, reader: Daemon): Promise<void> {
  await owner.client.memory.add({ space: SPACE, body: 'Deliveries go to gate 4, before noon' })
  await owner.client.memory.add({ space: 'payroll', body: 'Deliveries of payslips are on the 25th' })
  await reader.client.allow.add({ what: 'grants', who: owner.did })
  const grant = await owner.client.memory.share({ space: SPACE, peer: reader.did, for: '1h' })
  expectThat(grant.delivery === 'taken', 'the peer takes the grant')
  step(
    `Share: the requester lends the worker one of its two spaces of memory, ${SPACE}`,
    `grant ${grant.id}: ${grant.actions.join(', ')}, until ${grant.expiresAt}`,
  )

  const search = { from: owner.did, query: 'deliveries' }
  const { items } = await reader.client.memory.search(search)
  expectThat(items.length === 1 && items[0]?.space === SPACE, 'a search finds what is shared, and no more')
  step(
    'Read: the worker searches it through its own node, and finds nothing of the other space',
    ...items.map(({ body, trust }) => `"${body as string}" (trust: ${trust})`),
  )

  const { state } = await owner.client.grants.revoke({ id: grant.id })
  step('Revoke: the requester takes the grant back', `it is ${state}, which is final`)

  const refusal = await reader.client.memory.search(search).catch((error: Problem) => error)
  expectThat('code' in refusal && refusal.code === 'grant_revoked', 'the very next read is refused')
  step('Refused: the very next read', `${refusal.code}: ${refusal.message}`)
}
