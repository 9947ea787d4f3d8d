import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test } from 'vitest'
import { verifyInLines } from '../../cli/lineage-file.ts'
import type { JsonObject } from '../../did/json.ts'
import { type LineageOptions, partsOf, verifyLineage } from '../../protocol/spaces/lineage.ts'
import { OtherLayout, readLineage, writeLineage } from '../../protocol/spaces/lineage-text.ts'
import { alterations, amended, party } from '../did/fixtures.ts'
import { forget, G1, grant, LATER, NOWHERE, P, put, revoke, SOON, X, Y } from '../kernel/moves.ts'
import { Chronicle } from './lineage-fixtures.ts'

const [alice, bob] = await Promise.all([party('alice'), party('bob')])
const BY_GRANT = { proposer: P, authority: G1 }

const verify = (file: object, options: Partial<LineageOptions> = {}) =>
  verifyLineage(partsOf(file as JsonObject), { pins: [], ...options })

async function faultOf(file: object | Chronicle, options?: Partial<LineageOptions>) {
  const { checks, error } = await verify(file instanceof Chronicle ? await file.file() : file, options)
  return error && `${checks.at(-1)?.name}: ${error.message}`
}

async function story() {
  const chronicle = await Chronicle.open(alice)
  await chronicle.put(X, 'one', { authority: 'agent', token: 'helper' })
  await chronicle.commit([grant(G1, P, ['write'], LATER)])
  await chronicle.put(X, 'two\u2028', BY_GRANT)
  await chronicle.commit([put(Y, { effect: 'e' })])
  await chronicle.commit([forget(Y), revoke(G1)])
  return chronicle
}

test('a lineage says who wrote each revision, by what right and on top of what', async () => {
  const chronicle = await story()
  const verdict = await verify(await chronicle.file(), { keys: [X, Y] })
  expect(verdict).toMatchObject({
    valid: true,
    signers: [{ did: alice.did, anchor: 'self-certified' }],
    head: chronicle.head,
    commits: 6,
    records: 2,
    withheld: 1,
    revisions: [
      {
        key: X,
        revision: 1,
        writer: 'token:helper',
        trust: 'agent',
        authority: 'agent',
        parent: verdict.space,
      },
      { key: X, revision: 2, writer: P, trust: 'peer', authority: G1, parent: chronicle.commits[3]?.parent },
      { key: Y, op: 'put', hasContent: false },
      { key: Y, op: 'forget', writer: alice.did, head: chronicle.head },
    ],
  })
})

test('no commit can be removed, moved, repeated or added', async () => {
  const { records: _, ...file } = await (await story()).file()
  const fork = await Chronicle.open(alice)
  for (let count = 0; count < 6; count++) await fork.put(X, 'forked')
  const longer = await story()
  await longer.put(X, 'three')
  const pool = [...file.commits, ...fork.commits.slice(1), longer.commits[6] as JsonObject]
  const edit = fc.tuple(fc.nat(6), fc.nat(6), fc.array(fc.constantFrom(...pool), { maxLength: 2 }))
  const lists = fc.oneof(
    edit.map(([at, count, added]) => file.commits.toSpliced(at, count, ...added)),
    fc.shuffledSubarray(file.commits),
  )
  await fc.assert(
    fc.asyncProperty(lists, async (commits) => {
      const isSame = JSON.stringify(commits) === JSON.stringify(file.commits)
      expect((await verify({ ...file, commits })).valid).toBe(isSame)
    }),
    { seed: 4, numRuns: 400 },
  )
})

test('no member of the file can be changed, removed or added, but for leaving records out', async () => {
  const passing: string[] = []
  for (const [path, altered] of alterations(await (await story()).file())) {
    if ((await verify(altered)).valid) passing.push(path)
  }
  expect(passing).toEqual(['records-', 'records.0-', 'records.1-'])
})

test.each<[string, (chronicle: Chronicle) => Promise<void>]>([
  ['was used for another', (one) => one.put(X, '', { id: 'p-2' })],
  ['the head is', (one) => one.put(X, '', { base: NOWHERE })],
  ['has been revoked', (one) => one.put(X, '', BY_GRANT)],
  ["not this space's owner", (one) => one.put(X, '', { proposer: P })],
  ['has been forgotten', (one) => one.commit([put(Y)])],
  ['has happened already', (one) => one.commit([put(X, { effect: 'e' })])],
  ['has expired', (one) => one.put(X, '', { expires: SOON }, { at: LATER })],
  ['not a commit of this space', (one) => one.commit([{ op: 'restore', head: NOWHERE }])],
  ['stands where', (one) => one.put(X, '', {}, { seq: 7 })],
  ['of another space', (one) => one.put(X, '', {}, { space: NOWHERE })],
  ['does not follow', (one) => one.put(X, '', {}, { parent: NOWHERE })],
  ['names epoch', (one) => one.put(X, '', {}, { epoch: 1 })],
  ['other revisions', (one) => one.put(X, '', {}, { revisions: [9] })],
  ['not dated in UTC', (one) => one.put(X, '', {}, { at: '2026-09-01T01:00:00+01:00' })],
  ['no document of', (one) => one.put(X, '', {}, { issuer: bob.did })],
])('a well-signed commit fails where: %s', async (reason, add) => {
  const chronicle = await story()
  await add(chronicle)
  expect(await faultOf(chronicle)).toMatch(new RegExp(`^commits: .*${reason}`))
})

test('the id of a proposal that expires comes again only with a later expiry', async () => {
  const chronicle = await Chronicle.open(alice)
  for (const expires of [SOON, LATER]) await chronicle.put(X, '', { id: 'again', expires })
  expect(await faultOf(chronicle)).toBeUndefined()
  await chronicle.put(X, '', { id: 'again', expires: LATER })
  expect(await faultOf(chronicle)).toMatch('was used for another')
})

test('the head statement of a fork of the same length fails', async () => {
  const [one, other] = [await story(), await story()]
  await one.put(X, 'this')
  await other.put(X, 'that')
  expect(await faultOf({ ...(await one.file()), head: (await other.file()).head })).toMatch('another lineage')
})

test('a record that is forgotten, or there twice, fails', async () => {
  const chronicle = await story()
  const file = await chronicle.file()
  expect(await faultOf({ ...file, records: [...file.records, file.records[0]] })).toMatch('twice')
  await chronicle.commit([forget(X)])
  expect(await faultOf(chronicle)).toMatch(/^records: .* which its lineage forgets/)
})

describe('signers', () => {
  test('a rotated key verifies under the document that listed it', async () => {
    const chronicle = await story()
    chronicle.become(await party('alice', 'wba', { signing: 'next' }))
    await chronicle.put(X, 'three')
    const file = await chronicle.file()
    expect(await faultOf(file, { pins: [alice.did] })).toBeUndefined()
    expect(await faultOf({ ...file, documents: file.documents.slice(1) })).toMatch(/^commits: commit 0/)
    expect(await faultOf(file, { pins: [bob.did] })).toMatch(/^anchors: none of/)
  })

  test('a stranger can neither go on writing nor sign the head', async () => {
    const chronicle = await story()
    chronicle.become(bob)
    expect(await faultOf(chronicle)).toMatch(/^head: .* not the space's writer/)
    await chronicle.put(X, 'three')
    expect(await faultOf(chronicle)).toMatch(/^commits: .* the space's writer is/)
  })

  test('a handoff makes the target the writer', async () => {
    const chronicle = await story()
    await chronicle.commit([{ op: 'fence', target: bob.did }])
    chronicle.become(bob)
    await chronicle.commit([{ op: 'activate' }])
    expect((await verify(await chronicle.file())).signers.map(({ did }) => did)).toEqual([alice.did, bob.did])
    chronicle.become(alice)
    expect(await faultOf(chronicle)).toMatch(/^head: /)
  })

  test('a succession leads forward only', async () => {
    const heir = await party('alice', 'wba', { root: 'next root' })
    const [forward, backward] = [await story(), await story()]
    forward.become(heir, await amended(alice, { deactivated: true, successorDid: heir.did }))
    backward.become(heir, await amended(heir, { deactivated: true, successorDid: alice.did }))
    for (const chronicle of [forward, backward]) await chronicle.put(X, 'three')
    expect(await faultOf(forward, { pins: [alice.did] })).toBeUndefined()
    expect(await faultOf(backward)).toMatch("the space's writer is")
  })

  test('a did:web needs a signed document and an anchor for its latest key', async () => {
    const web = await party('carol', 'web')
    const chronicle = await Chronicle.open(web)
    const pins = [web.rootDid]
    expect(await faultOf(chronicle)).toMatch(/^anchors: nothing ties/)
    expect(await faultOf(chronicle, { pins })).toBeUndefined()
    expect(await faultOf(chronicle, { resolve: async () => web.document })).toBeUndefined()
    chronicle.become(await party('carol', 'web', { root: 'forged', signing: 'forged too' }))
    expect(await faultOf(chronicle, { pins })).toMatch(/^anchors: nothing ties/)
    const unsigned = await Chronicle.open(await party('carol', 'web', { unsigned: true }))
    expect(await faultOf(unsigned, { pins })).toMatch(/^documents: /)
  })

  test("a did:web's true last document does not vouch for a forged one", async () => {
    const web = await party('carol', 'web')
    const forged = await Chronicle.open(
      await party('carol', 'web', { root: 'forged', signing: 'forged too' }),
    )
    forged.documents.push(
      await amended(web, { deactivated: true, movedTo: bob.did }),
      await amended(bob, { alsoKnownAs: [web.did] }),
    )
    await forged.commit([grant(G1, web.did, ['write'], LATER)])
    await forged.put(X, 'forged', { proposer: bob.did, authority: G1 })
    expect(await faultOf(forged, { pins: [web.rootDid] })).toMatch(/^anchors: nothing ties/)
  })
})

describe('the text', async () => {
  const file = await (await story()).file()
  const commits = [file.commits.slice(0, 2), [], file.commits.slice(2)]
  let text = ''
  for await (const piece of writeLineage({ ...file, commits, records: [file.records] })) text += piece
  const read = (source: string) => verifyLineage(readLineage(source.split('\n'), 64), { pins: [] })

  test('is one JSON value, which reads the same in lines', async () => {
    expect(JSON.parse(text)).toEqual(file)
    expect(await read(text)).toEqual(await verify(file))
  })

  test('is read from a file whose lines and characters span its chunks', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'anp-lineage-'))
    onTestFinished(() => rmSync(folder, { recursive: true }))
    const path = join(folder, 'lineage.json')
    const chronicle = await story()
    await chronicle.put(X, '記憶\u2028'.repeat(40_000))
    const long = await chronicle.file()
    for await (const piece of writeLineage({ ...long, commits: [long.commits], records: [long.records] }))
      writeFileSync(path, piece, { flag: 'a' })
    expect(await verifyInLines(path, { pins: [] })).toMatchObject({ valid: true, records: 3 })
    writeFileSync(path, JSON.stringify(long))
    expect(await verifyInLines(path, { pins: [] })).toBeUndefined()
  })

  test('fails when cut off after any line', async () => {
    const lines = text.trimEnd().split('\n')
    for (let count = 1; count < lines.length; count++) {
      expect((await read(lines.slice(0, count).join('\n'))).valid).toBe(false)
    }
  })

  test.each([
    ['a comma too few', text.replace('},\n', '}\n')],
    ['a comma too many', text.replace('}\n],"records"', '},\n],"records"')],
    ['more after its end', `${text}{}`],
    ['indents', JSON.stringify(file, null, 2)],
  ])('with %s is not read in lines', async (_, other) => {
    await expect(read(other)).rejects.toThrow(OtherLayout)
  })
})

async function vector() {
  const chronicle = await Chronicle.open(await party('alice', 'key'))
  await chronicle.put('profile/name', 'Ada')
  return chronicle.file()
}

test("the manual's vector is what its key gives, and verifies", async () => {
  const page = readFileSync(new URL('../../docs/protocol/kernel.md', import.meta.url), 'utf8')
  const text = /```json\n(\{"type":"Lineage".*?)```/s.exec(page)?.[1] as string
  expect(JSON.parse(text)).toEqual(await vector())
  expect(await verifyLineage(readLineage(text.split('\n'), 64), { pins: [] })).toMatchObject({ valid: true })
})
