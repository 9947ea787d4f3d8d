import { expect, test } from 'vitest'
import { createTestNetwork } from '../support/network.ts'
import { handOver, parties, space, untilRest } from './handoff-support.ts'
import { codeOf, INJECTION, keeper } from './spaces-support.ts'

const skill = (instructions: string, more = {}) => ({ name: 'refunds', instructions, ...more })

test('a candidate and its gates outlast a restart, and a repeated proposal is one candidate', async () => {
  await using k = await keeper()
  await k.api.gates.set({ name: '*', gates: { validate: [['true']] } })
  const { id } = await k.api.skills.propose(skill('Ask.'))
  await k.node.restart()
  expect((await k.api.skills.propose(skill('Ask.'))).id).toBe(id)
  expect(await codeOf(k.api.reviews.approve({ id }))).toBe('gate_failed')
})

test.for([
  ['state.put', { key: 'skill/refunds', body: 'Ask.' }],
  ['memory.add', { kind: 'skill', body: 'Ask.' }],
  ['state.edit', { key: 'skill/refunds', edits: [{ op: 'set', path: ['instructions'], value: 'Ask.' }] }],
  [
    'state.propose',
    { operations: ['memory/a', 'skill/refunds'].map((key) => ({ op: 'put', key, body: 'Ask.' })) },
  ],
] as const)('a skill written by %s meets the gates too', async ([operation, input]) => {
  await using k = await keeper()
  await k.api.gates.set({ name: '*', gates: { validate: [['true']] } })
  const { review: id } = await (await k.agent('agent')).call(operation, input)
  expect(await codeOf(k.api.reviews.approve({ id }))).toBe('gate_failed')
  expect(await codeOf(k.api.reviews.approve({ id, override: 'read by me' }))).toBe('commit')
  expect((await k.api.prompt.build()).text).toContain('Ask.')
})

test('files that cannot be written safely are never approved', async () => {
  await using k = await keeper()
  const { review } = await k.put('skill/refunds', { instructions: 'Ask.', files: { '../x': '' } })
  expect(await codeOf(k.api.reviews.approve({ id: review as string, override: 'I insist' }))).toBe(
    'gate_failed',
  )
})

test("an agent edits only its own candidate, and an operator's edit keeps a lower trust", async () => {
  await using k = await keeper()
  const [one, other] = [await k.agent('one'), await k.agent('other')]
  const first = await one.call('skills.propose', skill('First.'))
  expect(await codeOf(other.call('skills.propose', skill('Mine.', { replaces: first.id })))).toBe('forbidden')
  const second = await one.call('skills.propose', skill('Second.', { replaces: first.id, untrusted: true }))
  expect(await codeOf(k.api.reviews.approve({ id: first.id }))).toBe('not_found')
  const third = await k.api.skills.propose(skill('Third.', { replaces: second.id }))
  expect((await k.api.candidates.list()).items).toMatchObject([{ id: third.id, trust: 'imported' }])
  expect(k.traces('First.')).toEqual([])
})

test('of two candidates for one skill, the second is stale once the first is approved', async () => {
  await using k = await keeper()
  const [first, second] = [
    await k.api.skills.propose(skill('One.')),
    await k.api.skills.propose(skill('Two.')),
  ]
  await k.api.reviews.approve({ id: first.id })
  expect(await k.api.candidates.show({ id: second.id })).toMatchObject({
    isReady: false,
    changes: [{ isStale: true }],
  })
  expect(await codeOf(k.api.reviews.approve({ id: second.id }))).toBe('stale')
})

test('a risk signal blocks wherever it stands, and a rollback to such a revision is blocked again', async () => {
  await using k = await keeper()
  for (const more of [
    { description: INJECTION },
    { files: { 'a.md': INJECTION } },
    { metadata: { note: INJECTION } },
  ]) {
    const { id } = await k.api.skills.propose(skill('Ask.', more))
    expect(await codeOf(k.api.reviews.approve({ id }))).toBe('gate_failed')
  }
  await k.api.reviews.approve({
    id: (await k.api.skills.propose(skill(INJECTION))).id,
    override: 'a quotation',
  })
  await k.api.reviews.approve({ id: (await k.api.skills.propose(skill('Ask.'))).id })
  const { id } = await k.api.skills.rollback({ name: 'refunds' })
  expect(await codeOf(k.api.reviews.approve({ id }))).toBe('gate_failed')
})

test('a prompt has the chosen roles and skills, and no feedback, trace or candidate', async () => {
  await using k = await keeper()
  await k.set('role/clerk', 'Be a clerk.')
  await k.set('skill/long', { description: 'For parcels', instructions: 'Weigh it. '.repeat(20) })
  await k.api.skills.propose(skill('A parcel candidate.'))
  await k.api.memory.add({ body: 'A parcel is late' })
  await k.api.feedback.add({ about: 'role/clerk', comment: 'parcel feedback' })
  await k.api.traces.add({ output: 'parcel trace' })
  const { text, uses } = await k.api.prompt.build({ query: 'parcel', skillBudget: 100 })
  expect(uses).toEqual(['role/clerk', 'skill/long'])
  expect(text).toMatch(/Be a clerk[^]*For parcels[^]*A parcel is late/)
  expect(text).not.toMatch(/Weigh|candidate|parcel feedback|parcel trace/)
  expect((await k.api.prompt.build({ roles: [] })).uses).toEqual(['skill/long'])
  expect(await codeOf(k.api.prompt.build({ skills: ['refunds'] }))).toBe('not_found')
})

test('a skill in a space that was handed over is not active until the new operator approves it', async () => {
  await using net = createTestNetwork({ seed: 4 })
  const { source, target } = await parties(net)
  await source.api.reviews.approve({ id: (await source.api.skills.propose(skill('Ask.', { space }))).id })
  await handOver(source, target)
  await untilRest(net, source, target)
  expect((await target.api.skills.list({ space })).items).toMatchObject([
    { name: 'refunds', isActive: false },
  ])
  expect((await target.api.prompt.build({ space })).text).toBe('')
  await target.api.memory.consent({ space, key: 'skill/refunds', consent: 'withdrawn' })
  expect((await target.api.skills.compile({ space })).folders).toEqual([])

  const { id } = await target.api.skills.rollback({ space, name: 'refunds', revision: 1 })
  expect((await target.api.candidates.show({ id })).trust).not.toBe('owner')
  await target.api.reviews.approve({ id })
  expect((await target.api.prompt.build({ space })).text).toContain('Ask.')
})

test("new wording keeps a skill's files, and whose they are, until files are given", async () => {
  await using k = await keeper()
  const approved = async (input: ReturnType<typeof skill>) => {
    await k.api.reviews.approve({ id: (await k.api.skills.propose(input)).id })
    return k.get('skill/refunds')
  }
  const kept = { description: 'For refunds', files: { 'a.md': 'A' } }
  const { id } = await k.api.skills.propose(skill('One.', { ...kept, untrusted: true }))
  expect((await approved(skill('Two.', { replaces: id }))).body).toEqual({ ...kept, instructions: 'Two.' })
  expect(await approved(skill('Three.'))).toMatchObject({ body: kept, trust: 'imported' })
  expect((await k.api.prompt.build()).text).toContain('its files a.md')
  const { body, trust } = await approved(skill('Four.', { files: {} }))
  expect([body, trust]).toEqual([{ description: 'For refunds', instructions: 'Four.' }, 'owner'])
  expect(await codeOf(k.api.skills.rollback({ name: 'refunds', revision: 3 }))).toBe('conflict')
})

test('feedback finds a skill by its bare name, and refuses one that nothing has', async () => {
  await using k = await keeper()
  await k.set('skill/refunds', 'Ask.')
  for (const about of ['refnuds', 'skill/refnuds'])
    expect(await codeOf(k.api.feedback.add({ about, comment: 'Smile.' }))).toBe('not_found')
  const { key } = await k.api.feedback.add({ about: 'refunds', comment: 'Smile.' })
  expect((await k.api.skills.distill({ name: 'refunds' })).sources).toEqual([key])
})

test('a skill that is proposed again as untrusted does not pass for the trusted candidate', async () => {
  await using k = await keeper()
  const trusted = await k.api.skills.propose(skill('Ask.'))
  const untrusted = await k.api.skills.propose(skill('Ask.', { untrusted: true }))
  expect(untrusted.id).not.toBe(trusted.id)
})
