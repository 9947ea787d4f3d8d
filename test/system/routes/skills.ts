import { expect } from 'vitest'
import type { Context } from './context.ts'

export async function callSkills({ worker: node, call }: Context) {
  const [name, space] = ['refunds', 'governed']
  const activate = async ({ id }: { id: string }) => {
    expect((await call(node, 'candidates.check', id, {})).isReady).toBe(true)
    await node.client.reviews.approve({ id })
  }
  await call(node, 'tokens.self')
  await call(node, 'gates.set', '', { space, name, gates: { validate: [['true']] } })
  expect((await call(node, 'gates.list')).items).toHaveLength(1)
  const first = await call(node, 'skills.propose', '', { space, name, instructions: 'Ask for the order.' })
  expect((await call(node, 'candidates.list')).items).toMatchObject([{ id: first.id }])
  await call(node, 'candidates.show', first.id)
  await activate(first)
  await call(node, 'feedback.add', '', { space, about: 'skill/refunds', comment: 'Say sorry.' })
  await call(node, 'traces.add', '', { space, uses: ['skill/refunds'], error: 'no such order' })
  await activate(await call(node, 'skills.distill', '', { space, name }))
  await call(node, 'skills.rollback', '', { space, name })
  expect((await call(node, 'skills.list', '', undefined, `?space=${space}`)).items).toHaveLength(1)
  await call(node, 'skills.show', '', undefined, `?space=${space}&name=${name}`)
  await call(node, 'skills.compile', '', { space })
  expect((await call(node, 'prompt.build', '', { space, query: 'order' })).text).toContain('Say sorry.')
  await call(node, 'gates.remove', '', { space, name })
}
