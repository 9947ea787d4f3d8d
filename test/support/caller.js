// A did:key that sends envelopes by plain HTTP, with none of a node's patience.
import { randomBytes, randomUUID } from 'node:crypto'
import { Agent, request } from 'node:http'
import { text } from 'node:stream/consumers'
import { ed25519 } from '../../dist/did/ed25519.js'
import { toMultikey } from '../../dist/did/public-key.js'
import { seedSigner } from '../../dist/did/signer.js'
import { frame, SECURITY_PROFILE } from '../../dist/protocol/envelope.js'
import { signOrigin } from '../../dist/protocol/origin-proof.js'
import { TASK_PROFILE } from '../../dist/protocol/task.js'

export function createCaller() {
  const seed = randomBytes(32)
  const key = toMultikey(ed25519.keyPair(seed).publicKey)
  const did = `did:key:${key}`
  const signer = seedSigner(seed, `${did}#${key}`)
  return {
    did,
    /** The text of a signed submit. Its `task_id` is its operation's id too. */
    async submit(to, given, createdAt = new Date()) {
      const body = { task_id: randomUUID(), input: '', ...given }
      const meta = {
        profile: TASK_PROFILE,
        security_profile: SECURITY_PROFILE,
        sender_did: did,
        target: { kind: 'agent', did: to },
        operation_id: body.task_id,
        created_at: createdAt.toISOString(),
      }
      const envelope = { method: 'anpnode.task.submit', meta, body }
      const created = Math.floor(Date.now() / 1000)
      const auth = await signOrigin(envelope, signer, {
        created,
        expires: created + 300,
        nonce: randomUUID(),
      })
      return JSON.stringify(frame({ ...envelope, auth }, '1'))
    },
  }
}

const agent = new Agent({ keepAlive: true, maxFreeSockets: 20_000 })

export const hangUp = () => agent.destroy()

/** Posts to the node at a loopback port. `code` is that of its refusal. */
export async function post(port, body) {
  const headers = { 'content-type': 'application/json' }
  const answer = await new Promise((resolve, reject) =>
    request({ host: '127.0.0.1', port, path: '/anp', method: 'POST', agent, headers }, resolve)
      .on('error', reject)
      .end(body),
  )
  const { result, error } = JSON.parse(await text(answer))
  const code = error?.data.anp_code.split('.').at(-1)
  return { status: answer.statusCode, retryAfter: answer.headers['retry-after'], result, code }
}
