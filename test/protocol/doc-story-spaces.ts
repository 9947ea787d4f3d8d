import { createHash } from 'node:crypto'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { digestOf } from '../../did/digest.ts'
import { keyDocument } from '../../did/document.ts'
import type { JsonObject } from '../../did/json.ts'
import { addProof } from '../../did/proof.ts'
import { seedSigner } from '../../did/signer.ts'
import type { Egress } from '../../node/core/egress/egress.ts'
import { type AnpNode, startNode } from '../../node/create-node.ts'
import { openHome } from '../../node/open-home.ts'
import { forgottenKey } from '../../node/spaces/indexes.ts'
import { spaceNamed } from '../../node/spaces/space.ts'
import type { Turn } from '../../node/spaces/turn.ts'
import { grantId } from '../../protocol/spaces/grant.ts'
import { recordDigest } from '../../protocol/spaces/record.ts'
import { SPACE_PROFILE } from '../../protocol/spaces/wire.ts'
import { NOW_MS, withoutProof } from '../did/fixtures.ts'
import { callerOf, KEYS, workerOptions } from './doc-story.ts'

const SPACE = 'depot'
const { did: HOLDER, seed, multikey } = KEYS.requester

const egress: Egress = {
  close: async () => {},
  request: () => Promise.reject(new Error('a did:key holder needs no network')),
}

/** Counts the draws of each length apart, so that a new use of randomness moves few vectors. */
function docRandom() {
  const seeds = [KEYS.root.seed, KEYS.signing.seed]
  const draws = new Map<number, number>()
  const random = (outputLength: number) => {
    draws.set(outputLength, (draws.get(outputLength) ?? 0) + 1)
    return (
      (outputLength === 32 && seeds.shift()) ||
      createHash('shake256', { outputLength })
        .update(`${draws.get(outputLength)}`)
        .digest()
    )
  }
  return { random, rewind: () => draws.clear() }
}

/** Takes one grant from its request to its end at a real node, and gives the vectors of docs/protocol/spaces.md. */
export async function playSharing(): Promise<Record<string, any>> {
  const folder = mkdtempSync(join(tmpdir(), 'anp-vectors-'))
  const { random, rewind } = docRandom()
  const options = workerOptions(folder, random, egress)
  const node = await startNode(await openHome(options), options)
  try {
    await node.api.allow.add({
      what: 'requests',
      who: HOLDER,
      space: SPACE,
      actions: ['read', 'export', 'write'],
    })
    rewind()
    await node.api.state.put({ space: SPACE, key: 'memory/gate', body: 'Deliveries go to gate four' })
    return await playGrant(node)
  } finally {
    await node.close()
    rmSync(folder, { recursive: true, force: true })
  }
}

async function playGrant(node: AnpNode) {
  const vectors: Record<string, any> = {}
  const signer = seedSigner(seed, `${HOLDER}#${multikey}`)
  const send = callerOf(node, HOLDER, signer, () => SPACE_PROFILE)
  async function play(verb: string, body: JsonObject) {
    const method = `anpnode.space.${verb}`
    const { result, error } = await send(method, body)
    if (error !== undefined) throw new Error(`${method}: ${error.message}`)
    vectors[method] = { body, result }
    return result
  }

  const wish = {
    name: SPACE,
    actions: ['read', 'export', 'write'],
    purpose: 'Plan a delivery',
    seconds: 3600,
  }
  const { grant, request } = await play('request', wish)
  const id = grantId(grant)
  await play('grants', {})
  await play('get', { grant: id, key: 'memory/gate' })
  await play('list', { grant: id, prefix: 'memory/' })

  const record = { key: 'memory/hours', salt: 'sixteen-or-more-', content: { body: 'We close at noon' } }
  const digest = recordDigest(record.key, record.salt, record.content)
  const unsigned = {
    type: 'Proposal',
    version: '1',
    id: 'p-1',
    space: grant.space,
    proposer: HOLDER,
    authority: id,
    operations: [{ op: 'put', key: record.key, digest }],
  }
  const proposal = (await addProof(unsigned, signer, NOW_MS)) as unknown as JsonObject
  const { receipt } = await play('propose', { proposal, records: [record] })
  const { mark, commits } = await play('sync', { grant: id, from: receipt.seq })
  await play('revoke', { grant: id })
  const { error } = await send('anpnode.space.get', { grant: id, key: 'memory/gate' })

  const secret = Buffer.alloc(32).toString('base64url')
  const body = ' We close\n at noon'
  const fingerprint = forgottenKey({ space: spaceNamed(SPACE) } as Turn, { body }, secret).slice(-43)
  return {
    ...vectors,
    grant,
    'grant id': id,
    'request id': [{ type: 'GrantRequest', version: '1', asker: HOLDER, owner: node.did, ...wish }, request],
    'holder document': keyDocument(HOLDER),
    proposal,
    'peer commit': commits[0],
    head: digestOf(withoutProof(commits[0])),
    'sync mark': mark,
    'grant error': error,
    'forgotten body': { secret, body, fingerprint },
  }
}
