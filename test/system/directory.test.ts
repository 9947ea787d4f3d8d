import { expect, test } from 'vitest'
import { createSandbox, type Daemon, freePort, until } from '../support/processes.ts'

/** The names of the agents that a directory lists, without its own. */
async function namesAt({ url }: Daemon) {
  const { items } = (await (await fetch(`${url}/.well-known/agent-descriptions`)).json()) as any
  return items.slice(1).map(({ name }: any) => name) as string[]
}

const untilLists = (directory: Daemon, ...names: string[]) =>
  until(
    async () => (await namesAt(directory)).join() === names.join(),
    `a directory to list "${names.join()}"`,
  )

test('a listing and its withdrawal reach a follower, though each directory is killed on the way', async () => {
  const sandbox = createSandbox()
  const [home, follower, agent] = await Promise.all([
    sandbox.start('home', ['--directory', 'invited']),
    sandbox.start('follower', ['--directory', 'anyone']),
    sandbox.start('agent', ['--name', 'Translator']),
  ])
  const refused = await agent.run(['directory', 'join', home.url])
  expect(refused.status).toBe(1)
  await home.must(...(/anp-node (directory admit \S+)/.exec(refused.stderr)?.[1] ?? '').split(' '))
  expect((await agent.run(['directory', 'join', home.url])).stdout).toContain(`listed at ${home.did}`)

  await home.kill()
  await home.start([])
  await follower.must('directory', 'federate', home.url)
  await untilLists(follower, 'Translator')

  await Promise.all([home.kill(), follower.kill()])
  expect(await agent.must('directory', 'leave', home.url)).toMatchObject({ state: 'leaving' })
  await agent.kill()
  await home.start([])
  await agent.start([])
  await untilLists(home)
  await follower.start([])
  await untilLists(follower)
  expect((await agent.must('directory', 'list')).items).toEqual([])
  expect((await follower.must('directory', 'list')).items).toMatchObject([{ state: 'following', refused: 0 }])
})

test('a consortium that issues its own credential drops the member whose credential it revokes', async () => {
  const sandbox = createSandbox()
  const port = String(await freePort())
  const [consortium, agent] = await Promise.all([
    sandbox.start(
      'consortium',
      ['--port', port, '--directory', `credential:Member@http://localhost:${port}`],
      {
        ANP_NODE_TRUST_STATUS_MAX_AGE: '1s',
      },
    ),
    sandbox.start('agent', ['--name', 'Translator']),
  ])
  const { id } = await consortium.must(
    'credential',
    'issue',
    agent.url,
    '--type',
    'Member',
    '--out',
    'member.jwt',
  )
  await agent.must('credential', 'add', 'member.jwt')
  await agent.must('directory', 'join', consortium.url)
  expect(await namesAt(consortium)).toEqual(['Translator'])

  await consortium.must('credential', 'revoke', id)
  await untilLists(consortium)
  const { stdout, stderr } = await agent.run(['directory', 'list'])
  expect([stdout, stderr]).toEqual([expect.stringContaining('failing'), expect.stringContaining('revoked')])
})
