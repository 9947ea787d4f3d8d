import { createHash } from 'node:crypto'
import { expect, test, vi } from 'vitest'
import { timestamp } from '../../did/time.ts'
import { explanationText } from '../../node/spaces/search/index.ts'
import { headKey, revisionKey } from '../../node/spaces/space.ts'
import { openSpace } from './fixtures.ts'

const TEXTS = {
  a: 'The café on Main Street closes early',
  b: 'We are running the migrations on Kubernetes',
  c: '我的猫住在北京大学附近',
  d: '東京タワーでコーヒーを飲みました',
  e: 'To be or not to be',
  f: 'A horse in room 1204',
  g: 'A house in 东京',
}

test.each([
  ['CAFE', ['a']],
  ['ｃａｆé', ['a']],
  ['runs', ['b']],
  ['kube', ['b']],
  ['kubarnetis', ['b']],
  ['kubernetas', ['b']],
  ['stret', ['a']],
  ['mian', ['a']],
  ['北京', ['c']],
  ['学附', ['c']],
  ['猫', ['c']],
  ['猫在哪里', ['c']],
  ['ｺｰﾋｰ', ['d']],
  ['タワーはどこ', ['d']],
  ['to be', ['e']],
  ['house', ['g']],
  ['1205', []],
  ['memory', []],
  ['?!', []],
  ['constructor __proto__', []],
])('%s finds %j', async (text, ids) => {
  const { put, idsFor } = await openSpace()
  for (const [id, body] of Object.entries(TEXTS)) await put(id, body)
  expect(await idsFor(text)).toEqual(ids)
})

test('the word ranks above its other forms, and those above its completions', async () => {
  const { put, idsFor } = await openSpace()
  await put('1', 'planet')
  await put('2', 'planning')
  await put('3', 'plan')
  expect(await idsFor('plan')).toEqual(['3', '2', '1'])
})

test('every field is searched, and the explanation says what matched where', async () => {
  const { put, find } = await openSpace()
  await put('apollo', { steps: [{ note: 'deploying' }, 8443] }, { title: 'Rollout', tags: ['urgent'] })
  const [hit] = (await find('the apollo deploys rolout urg 8443 steps', { explain: true })).hits
  expect(explanationText(hit!.explain!).replace(/score [\d.]+/, 'score')).toBe(
    'text rank 1, score; matched apollo in key, deploys as deploying (stem) in body, rolout as rollout (typo) in title, urg as urgent (prefix) in tags, 8443 in body; no match for steps',
  )
})

test('a search sees each write before it, while slots are swept and used again', async () => {
  const { put, remove, idsFor } = await openSpace()
  await put('still', 'steady')
  for (let round = 2; round < 32; round++) {
    await put('busy', `steady v${round}x`)
    expect([await idsFor(`v${round}x`), await idsFor(`v${round - 1}x v${round - 2}x`)]).toEqual([
      ['busy'],
      [],
    ])
    expect(await idsFor('steady')).toHaveLength(2)
  }
  await remove('busy')
  expect(await idsFor('steady')).toEqual(['still'])
})

test.each([
  ['still steady', ['busy']],
  ['something else', []],
])('a record rewritten during a search as "%s" is judged on that', async (body, ids) => {
  const { put, idsFor, store } = await openSpace()
  await put('busy', 'steady')
  await idsFor('steady')
  vi.spyOn(store, 'get').mockImplementationOnce((key) => put('busy', body).then(() => store.get(key)))
  expect(await idsFor('steady')).toEqual(ids)
})

test('the store decides on each hit, whatever the index holds', async () => {
  const { put, idsFor, disk, space } = await openSpace()
  for (const id of 'abc') await put(id, 'note', { tags: ['mine'] })
  await idsFor('note')
  const edit = (key: string, from: string, to: string) => disk.set(key, disk.get(key)!.replace(from, to))
  edit(headKey(space, 'memory/a'), 'live', 'forgotten')
  edit(revisionKey(space, 'memory/b', 1), 'mine', 'theirs')
  expect(await idsFor('note', { filter: { tags: ['mine'] } })).toEqual(['c'])
})

test('a selective filter fills the limit and reads little else', async () => {
  const { put, idsFor, store } = await openSpace()
  for (let at = 0; at < 1000; at++) {
    const isRare = at % 80 === 0
    const extensions = { team: isRare ? 'ops' : 'dev' }
    await put(`n${at}`, isRare ? 'a note among many other words' : 'note', {
      extensions,
      scope: { user: `u${at % 80}` },
    })
  }
  await idsFor('note')
  const reads = vi.spyOn(store, 'get')
  for (const filter of [{ where: { 'extensions.team': 'ops' } }, { scope: { user: 'u0' } }])
    expect(await idsFor('note', { filter })).toHaveLength(10)
  expect(reads.mock.calls.length).toBeLessThan(100)
})

test('as of a time, the revision in force then is what matches', async () => {
  const { put, remove, idsFor, find, clock } = await openSpace()
  const start = clock.now()
  await put('home', 'lives in Paris')
  await put('pet', 'a parrot lives here')
  await put('trip', 'lives in a tent', { validUntil: timestamp(start + 1000) })
  await clock.advance(2000)
  await put('home', 'lives in Berlin')
  await remove('pet')
  expect(await idsFor('lives')).toEqual(['home'])

  expect((await idsFor('lives', { asOfMs: start })).sort()).toEqual(['home', 'pet', 'trip'])
  expect((await find('paris', { asOfMs: start })).hits).toMatchObject([{ record: { revision: 1 } }])
  expect(await idsFor('berlin', { asOfMs: start })).toEqual([])
  expect(await idsFor('lives', { asOfMs: start - 1 })).toEqual([])
  expect(await idsFor('paris parrot tent', { asOfMs: start + 2000 })).toEqual([])
  expect(await idsFor('paris parrot tent')).toEqual([])

  await clock.advance(2000)
  await put('home', 'lives in Oslo')
  expect(await idsFor('berlin', { asOfMs: start + 3000 })).toEqual(['home'])
})

test('the largest records and a hostile query leave the event loop free', async () => {
  const { put, idsFor } = await openSpace()
  const noise = createHash('shake256', { outputLength: 380_000 }).update('').digest('base64')
  const words = noise.replace(/[^a-z]/gi, 'e').replace(/(.{10})./g, '$1 ')
  await idsFor('loaded')
  await put('latin', `${words} needle`)
  await put('chinese', `${'今天天气很好'.repeat(28_000)}大海捞针`)
  await put('linked', 'aB-1,000.'.repeat(50_000))
  await put('ligatures', 'ﷺ'.repeat(170_000))
  // Processor time, since other processes can stretch any pause by the wall clock.
  const spentMs = () => process.cpuUsage().user / 1000
  const marks = [spentMs()]
  const timer = setInterval(() => marks.push(spentMs()), 1)
  expect([await idsFor('needle'), await idsFor('捞针')]).toEqual([['latin'], ['chinese']])
  await idsFor(words.replaceAll('e', 'a'))
  await idsFor(words.replaceAll(' ', '-'))
  await idsFor('ﷺ天'.repeat(100_000))
  clearInterval(timer)
  marks.push(spentMs())
  const longestMs = Math.max(...marks.slice(1).map((mark, at) => mark - marks[at]!))
  expect(longestMs).toBeLessThan((marks.at(-1)! - marks[0]!) / 3)
})
