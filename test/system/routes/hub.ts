import { until } from '../../support/processes.ts'
import type { Context } from './context.ts'

export async function callHub({ sandbox, call }: Context) {
  const hub = await sandbox.start('hub', ['--hub', 'invited'])
  const tenant = await sandbox.start('tenant', ['--via', hub.url])
  await call(hub, 'hub.admit', '', { who: tenant.did })
  await until(async () => (await call(hub, 'hub.list')).items.length > 0, 'the tenant to get in')
  await call(hub, 'hub.remove', '', { who: tenant.url })
  await call(hub, 'hub.rules')
  await Promise.all([tenant.kill(), hub.kill()])
}
