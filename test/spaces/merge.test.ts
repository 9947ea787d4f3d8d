// What edits and changes come to. The merging process runs from dist/, so build first.
import { createHash } from 'node:crypto'
import * as A from '@automerge/automerge'
import fc from 'fast-check'
import { afterAll, describe, expect, test } from 'vitest'
import type { Json } from '../../did/json.ts'
import type { Core } from '../../node/core/core.ts'
import { Merger } from '../../node/spaces/merge/merger.ts'
import type { Edit } from '../../protocol/spaces/mergeable.ts'

const stopper = new AbortController()
afterAll(() => stopper.abort())

let draws = 0
const merger = new Merger({
  jobs: { signal: stopper.signal } as Core['jobs'],
  random: (length) => createHash('sha256').update(String(draws++)).digest().subarray(0, length),
})

const base64 = (...parts: Uint8Array[]) => Buffer.concat(parts).toString('base64')
const bytesOf = (text: string) => Buffer.from(text, 'base64')
const pathOf = (path: string) => (path === '' ? [] : path.split('.'))
const set = (path: string, value: Json): Edit => ({ op: 'set', path: pathOf(path), value })
const add = (path: string, value: Json): Edit => ({ op: 'add', path: pathOf(path), value })
const drop = (path: string, value: Json): Edit => ({ op: 'drop', path: pathOf(path), value })
const unset = (path: string): Edit => ({ op: 'unset', path: pathOf(path) })
const edit = (document: string | undefined, ...edits: Edit[]) => merger.run({ document, edits })

/** The body after each device has edited the same document, unaware of the others. */
async function apart(start: Edit[], ...devices: Edit[][]): Promise<any> {
  const { document } = await edit(undefined, ...start)
  const changes = await Promise.all(devices.map(async (edits) => (await edit(document, ...edits)).made))
  const merged = await merger.run({ document, changes })
  expect(merged.isIncomplete).toBe(false)
  return merged.body
}

describe('edits', () => {
  test('apply in order, and make what is missing on their path', async () => {
    const values = [null, true, -3, 0.5, 1e21, 2 ** 53 - 1, '', 'é😀', [[1]], { '': { 0: [] } }]
    const first = [set('a.b', values), add('c.d', { x: 1, y: 2 }), add('c.d', 1), add('c.d', { x: 1, y: 2 })]
    const { body, made } = await edit(
      undefined,
      ...first,
      drop('c.d', { y: 2, x: 1 }),
      set('e', 1),
      unset('e'),
    )
    expect(body).toEqual({ a: { b: values }, c: { d: [1] } })
    expect(await merger.run({ changes: [made] })).toMatchObject({ body, isChanged: true, made: '' })
  })

  test('that change nothing make nothing', async () => {
    const value = { list: [1, { a: 2 }], text: 'x' }
    const { document } = await edit(undefined, set('', value))
    const idle = [set('', value), unset('no'), unset('no.such'), drop('no.such', 1), drop('list', 7)]
    expect(await edit(document, ...idle)).toMatchObject({ document, made: '', isChanged: false })
  })

  test.each([
    [set('a.n.x', 1), '"a.n" is not an object'],
    [unset('a.list.0'), '"a.list" is not an object'],
    [add('a.n', 1), '"a.n" is not a list'],
    [drop('a', 1), '"a" is not a list'],
    [set('', [1]), 'the top of a document must be an object'],
  ])('refuse %j', async (wrong, message) => {
    const refused = edit(undefined, set('a', { n: null, list: [1] }), wrong)
    await expect(refused).rejects.toMatchObject({ code: 'invalid_input', message })
  })

  test('treat __proto__ as any other name', async () => {
    const text = '{"__proto__":{"__proto__":[{"__proto__":1}],"x":1},"constructor":2}'
    const { document } = await edit(undefined, set('', JSON.parse(text)), set('__proto__.x', 2))
    const { body } = await edit(document, set('toString', 3))
    expect(JSON.stringify(body)).toBe(text.replace('"x":1', '"x":2').replace(/}$/, ',"toString":3}'))
  })

  test('have a fresh actor and no time, so a seed replays them', async () => {
    const made = async () => (await edit(undefined, add('a', 1), set('b', 2))).made
    const seed = draws
    const first = await made()
    expect(await made()).not.toBe(first)
    draws = seed
    expect(await made()).toBe(first)
    const times = A.getAllChanges(A.load(bytesOf(first))).map((change) => A.decodeChange(change).time)
    expect(new Set(times)).toEqual(new Set([0]))
  })

  test('set gives exactly its value, whatever was there', async () => {
    const json = fc.jsonValue({ maxDepth: 3 }).map((value) => JSON.parse(JSON.stringify(value)) as Json)
    const item = fc.oneof(fc.nat(2), fc.record({ a: fc.nat(1), b: fc.array(fc.nat(1), { maxLength: 2 }) }))
    const values = fc.array(fc.oneof(json, fc.array(item)), { minLength: 2, maxLength: 4 })
    const property = fc.asyncProperty(values, async (all) => {
      const { body } = await edit(undefined, ...all.map((value) => set('v', value)))
      expect(body).toEqual({ v: all.at(-1) })
    })
    await fc.assert(property, { seed: 1, numRuns: 60 })
  })
})

describe('devices that edit apart', () => {
  test('keep changes to different members and items', async () => {
    const start = { a: 1, b: { c: 1, d: 1 }, list: [1, { id: 1, x: 0, y: 0 }, 3] }
    const body = await apart(
      [set('', start)],
      [set('', { b: { c: 2, d: 1 }, list: [0, 1, { id: 1, x: 1, y: 0 }, 3] })],
      [set('b', { c: 1, d: 2 }), set('list', [1, { id: 1, x: 0, y: 1 }, 3, 4])],
    )
    expect(body).toEqual({ b: { c: 2, d: 2 }, list: [0, 1, { id: 1, x: 1, y: 1 }, 3, 4] })
  })

  test('keep an item that took the place of one that another dropped', async () => {
    const body = await apart([add('l', { id: 1 })], [set('l', [{ id: 2 }])], [drop('l', { id: 1 })])
    expect(body).toEqual({ l: [{ id: 2 }] })
  })

  test('share 64 of the lists within the values that they set, and any that a path makes', async () => {
    const names = Array.from({ length: 65 }, (_, at) => `l${at}`)
    const lists = (item: string) => [
      set('', Object.fromEntries(names.map((name) => [name, [item]]))),
      add('more', item),
    ]
    const body = await apart([], lists('one'), lists('other'))
    expect([...names, 'more'].map((name) => body[name].length)).toEqual([...Array(64).fill(2), 1, 2])
  })

  test('keep the ends of a list of which most is replaced', async () => {
    const list = (from: number) => ['first', ...Array.from({ length: 600 }, (_, at) => from + at), 'last']
    const body = await apart(
      [set('l', list(0))],
      [set('l', list(600))],
      [drop('l', 'first'), drop('l', 'last')],
    )
    expect(body.l).toEqual(list(600).slice(1, -1))
  })

  test.each([
    ['an empty document', []],
    ['a parent that is there', [set('a', { other: 1 })]],
    ['a list that was removed twice', [add('a.todo', 0), unset('a.todo'), add('a.todo', 0), unset('a.todo')]],
    ['a parent that was removed', [add('a.todo', 0), unset('a')]],
  ])('share the list that each makes in %s', async (_, start) => {
    const late = [set('unrelated', 1), add('a.todo', 3)]
    const body = await apart(start, [add('a.todo', 1)], [set('a', { todo: [2] })], late)
    expect(body.a.todo.sort()).toEqual([1, 2, 3])
  })

  test('share an object that takes the place of a value', async () => {
    expect(await apart([set('a', 'x')], [set('a', { b: 1 })], [set('a', { c: 2 })])).toEqual({
      a: { b: 1, c: 2 },
    })
    const replaced = await edit(undefined, set('z', 0), set('a', 'x'), set('a', { b: 1 }))
    expect(replaced.body).toEqual({ a: { b: 1 }, z: 0 })
  })

  test('share the containers nearest the top of a value with very many', async () => {
    const many = Object.fromEntries(Array.from({ length: 200 }, (_, at) => [at, {}]))
    const body = await apart([], [set('', { many, todo: [1] })], [add('todo', 2)])
    expect(body).toEqual({ many, todo: expect.arrayContaining([1, 2]) })
    const { document } = await edit(undefined, set('', many))
    expect(A.stats(A.load(bytesOf(document))).numChanges).toBeLessThan(100)
  })

  test('of any version make a container with the same change', async () => {
    const { made } = await edit(undefined, set('a', { b: [] }))
    expect(A.getHeads(A.load(bytesOf(made)))).toMatchInlineSnapshot(`
      [
        "29a843d78526e307aa97d475735c60e07fb552538e5b5034406c80a9813f4ac1",
      ]
    `)
  })

  test('reach one body from the same changes, in any order and with repeats', async () => {
    const [list, value] = [fc.constantFrom('l', 'o.l'), fc.nat(3)]
    const anyEdit = fc.oneof(
      fc.tuple(list, value).map((args) => add(...args)),
      fc.tuple(list, value).map((args) => drop(...args)),
      fc.tuple(list, fc.array(value, { maxLength: 3 })).map((args) => set(...args)),
      fc.tuple(fc.constantFrom('n', 'o.n'), value).map((args) => set(...args)),
      fc.constantFrom('l', 'o', 'o.l', 'n').map(unset),
    )
    const step = fc.record({ device: fc.nat(2), hears: fc.option(fc.nat(2), { freq: 2 }), edit: anyEdit })
    const steps = fc.array(step, { minLength: 4, maxLength: 10 })
    const property = fc.asyncProperty(steps, fc.infiniteStream(fc.noBias(fc.nat())), async (all, ranks) => {
      const documents = ['', '', '']
      const made: string[] = []
      for (const { device, hears, edit } of all) {
        const changes = [documents[hears ?? device] as string]
        const merged = await merger.run({ document: documents[device], changes, edits: [edit] })
        documents[device] = merged.document
        made.push(merged.made)
      }
      const { body } = await merger.run({ changes: documents })
      const ranked = [...made, ...made].map((change) => ({ change, rank: ranks.next().value as number }))
      const changes = ranked.sort((a, b) => a.rank - b.rank).map(({ change }) => change)
      for (const document of [undefined, ...documents]) {
        const merged = await merger.run({ document, changes })
        expect([merged.body, merged.isIncomplete]).toEqual([body, false])
      }
    })
    await fc.assert(property, { seed: 7, numRuns: 25 })
  })
})

describe('changes', () => {
  test('that are empty or repeated do nothing', async () => {
    const { document, made } = await edit(undefined, add('a', 1))
    const again = await merger.run({ document, changes: ['', made, document, made] })
    expect(again).toEqual({ document, body: { a: [1] }, made: '', isChanged: false, isIncomplete: false })
    expect(await merger.run({})).toMatchObject({ body: {}, isChanged: false })
  })

  test('that lack earlier ones are left out', async () => {
    const first = await edit(undefined, set('a', 1))
    const second = await edit(first.document, set('b', 2))
    const early = await merger.run({ changes: [second.made] })
    expect(early).toEqual({ ...(await merger.run({})), isIncomplete: true })
    expect((await merger.run({ document: early.document, changes: [first.made] })).body).toEqual({ a: 1 })
  })

  test('that lack a container stay out when an edit makes it', async () => {
    const list = await edit(undefined, set('l', []))
    const { made } = await edit(list.document, add('l', 'theirs'))
    const merged = await merger.run({ changes: [made], edits: [add('l', 'mine')] })
    expect(merged).toMatchObject({ body: { l: ['mine'] }, isIncomplete: true })
  })
})

describe('another Automerge program', () => {
  const start = A.from<any>({
    text: 'hello',
    count: new A.Counter(2),
    when: new Date(0),
    bytes: new Uint8Array([1, 2, 3]),
    odd: [Number.POSITIVE_INFINITY, 2n ** 60n, 7n],
  })
  const long = 'long enough to be deflated '.repeat(20)
  const later = A.change(A.clone(start), (doc) => {
    A.splice(doc, ['text'], 5, 0, long)
    doc.count.increment(3)
  })
  const body = {
    text: `hello${long}`,
    count: 5,
    when: '1970-01-01T00:00:00.000Z',
    bytes: 'AQID',
    odd: [null, '1152921504606846976', 7],
  }
  const [first, second] = A.getAllChanges(later) as [Uint8Array, Uint8Array]
  const bundle = A.saveBundle(later, A.getHeads(later))

  test.each([
    ['a document', [A.save(later)]],
    ['changes', [second, first]],
    ['a document and changes', [A.save(start), A.saveSince(later, A.getHeads(start))]],
    ['a change before its document', [second, A.save(start)]],
    ['a bundle before its document', [bundle, A.save(start)]],
    ['a bundle after a change', [first, bundle]],
  ])('can send %s', async (_, parts) => {
    expect((await merger.run({ changes: [base64(...parts)] })).body).toEqual(body)
  })

  test('is told when its bundle lacks earlier changes', async () => {
    expect(await merger.run({ changes: [base64(bundle)] })).toMatchObject({ body: {}, isIncomplete: true })
  })

  test('keeps its types when the body is put back, and reads our edits', async () => {
    const { made } = await edit(base64(A.save(later)), set('', { ...body, todo: ['milk'] }))
    const theirs = A.loadIncremental(A.clone(later), bytesOf(made))
    expect(A.toJS(theirs)).toEqual({ ...A.toJS(later), todo: [new A.ImmutableString('milk')] })
  })

  test('can make an object in which our devices then share a list', async () => {
    const document = base64(A.save(A.from({ a: 1, b: { c: {} } })))
    const changes = [
      (await edit(document, add('b.c.l', 1))).made,
      (await edit(document, add('b.c.l', 1))).made,
    ]
    expect((await merger.run({ document, changes })).body).toEqual({ a: 1, b: { c: { l: [1, 1] } } })
  })
})
