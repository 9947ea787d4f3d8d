import type { Context } from './context.ts'

export async function callBridges({ requester, worker, call }: Context) {
  const text = JSON.stringify({ openapi: '3.1.0', paths: { '/healthz': { get: {} } } })
  const service = { type: 'openapi', source: 'api.json', text, server: worker.apiUrl }
  await call(worker, 'offers.wrap', '', { name: 'health', service, only: ['GET /healthz'] })
  await call(worker, 'offers.show', 'health')
  await call(requester, 'bridges.add', '', { name: 'plain', peer: worker.url })
  await call(requester, 'bridges.show', 'plain')
  await call(requester, 'bridges.list')
  await call(requester, 'bridges.remove', 'plain')
  await call(requester, 'conformance.run', '', { peer: worker.url, profiles: ['identity', 'tasks'] })
}
