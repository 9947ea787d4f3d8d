import type { Context } from './context.ts'

export async function callDirectory({ sandbox, worker, call }: Context) {
  const [one, other] = await Promise.all([
    sandbox.start('directory', ['--directory', 'domain:example.com']),
    sandbox.start('other-directory', ['--directory', 'anyone']),
  ])
  await call(one, 'directory.admit', '', { who: worker.did })
  await call(worker, 'directory.join', '', { peer: one.url })
  await call(one, 'directory.federate', '', { peer: other.url })
  await call(one, 'directory.members')
  await call(one, 'directory.list')
  await call(one, 'directory.unfederate', '', { peer: other.url })
  await call(worker, 'directory.leave', '', { peer: one.url })
  await call(one, 'directory.remove', '', { who: worker.did })
  await call(one, 'directory.rules')
  await Promise.all([one.kill(), other.kill()])
}
