import { describe, expect, test } from 'vitest'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import type { Commit } from '../../protocol/spaces/commit.ts'
import type { Operation, Proposal } from '../../protocol/spaces/proposal.ts'
import { Replay } from '../../protocol/spaces/replay.ts'
import { Signers } from '../../protocol/spaces/signers.ts'
import { NOW_MS, type Party, party, refusalOf } from '../did/fixtures.ts'
import { DIGEST, G1, G2, G3, grant, LATER, merge, put, ROLE, X, Y } from '../kernel/moves.ts'
import { Chronicle } from './lineage-fixtures.ts'

const [alice, bob, device, hosted] = await Promise.all([
  party('alice'),
  party('bob'),
  party('device', 'key'),
  party('hosted', 'web'),
])

type Extra = (proposal: Proposal) => Promise<Partial<Commit>> | Partial<Commit>

/** Replays alice's lineage up to her grant to `peer`, and gives the step that takes the peer's commit. */
async function commitBy(peer: Party, operations: Operation[], extra: Extra, documents = [peer.json]) {
  const chronicle = await Chronicle.open(alice)
  await chronicle.commit([grant(G1, peer.did, ['write'], LATER)])
  const replay = new Replay(new Signers([alice.json, ...documents]))
  for (const commit of chronicle.commits) replay.add(commit)
  const proposal: Proposal = {
    type: 'Proposal',
    version: '1',
    id: 'theirs',
    space: replay.state?.id as string,
    proposer: peer.did,
    authority: G1,
    operations,
  }
  await chronicle.commit(operations, {}, { proposal, ...(await extra(proposal)) })
  return { replay, take: () => replay.add(chronicle.commits.at(-1) as JsonObject) }
}

const signedBy =
  ({ signer }: Party, changes: Partial<Proposal> = {}): Extra =>
  async (proposal) => {
    const { proof } = await addProof({ ...proposal, ...changes }, signer, NOW_MS)
    return { proposerProof: proof as unknown as JsonObject }
  }

describe("a proposer's proof", () => {
  test.each([
    ['did:wba', bob],
    ['did:key', device],
  ])('of a %s shows that the peer asked', async (_, peer) => {
    const { take } = await commitBy(peer, [put(X)], signedBy(peer))
    expect(take()).toMatchObject([{ key: X, writer: peer.did, trust: 'peer', isProposerSigned: true }])
  })

  test("may be absent, and who asked is then the writer's word", async () => {
    const { take } = await commitBy(hosted, [put(X)], () => ({}), [])
    expect(take()).toMatchObject([{ writer: hosted.did, isProposerSigned: undefined }])
  })

  test.each<[string, Extra, JsonObject[]?]>([
    ['is for other operations', signedBy(bob, { operations: [put(Y)] })],
    ['is for another space', signedBy(bob, { space: DIGEST })],
    ["is the writer's", signedBy(alice)],
    ['is no proof', () => ({ proposerProof: {} })],
    ['comes without its document', signedBy(bob), []],
  ])('that %s is refused, though the writer signed the commit', async (_, extra, documents) => {
    const { replay, take } = await commitBy(bob, [put(X)], extra, documents)
    expect(refusalOf(take)).toMatchObject({ code: 'bad_signature' })
    expect(replay.state?.seq).toBe(1)
  })

  test('is refused under a document that the writer could have made up', async () => {
    const { take } = await commitBy(hosted, [put(X)], signedBy(hosted))
    expect(refusalOf(take).message).toMatch(/under a document that its DID does not prove/)
  })
})

describe('the results of merges', () => {
  const MIXED = [merge(X), put(ROLE), merge(Y)]

  test('stand, in their order, for the digests of the changes', async () => {
    const { take } = await commitBy(bob, MIXED, () => ({ merged: [G2, G3] }))
    expect(take()).toMatchObject([
      { key: X, op: 'put', digest: G2 },
      { key: ROLE, op: 'put', digest: DIGEST },
      { key: Y, op: 'put', digest: G3 },
    ])
  })

  test.each<[string, Operation[], string[] | undefined]>([
    ['none', MIXED, undefined],
    ['too few', MIXED, [G2]],
    ['too many', MIXED, [G1, G2, G3]],
    ['one with no merge', [put(X)], [G2]],
  ])('are refused if there are %s', async (_, operations, merged) => {
    const { replay, take } = await commitBy(bob, operations, () => ({ merged }))
    expect(refusalOf(take).message).toBe('commit 2 does not name one result for each merge')
    expect(replay.records.size).toBe(0)
  })

  test('are absent, and never an empty list, so a commit has one spelling', async () => {
    const { take } = await commitBy(bob, [put(X)], () => ({ merged: [] }))
    expect(refusalOf(take).code).toBe('invalid_input')
  })
})
