import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { onTestFinished } from 'vitest'

const BRIDGE = fileURLToPath(new URL('bridge.py', import.meta.url))

/** Each is the interpreter of a virtualenv that holds one of requirements-*.txt. */
export const PYTHONS = (process.env.TEST_PYTHONS ?? '').split(':').filter(Boolean)

/** The functions of bridge.py, in one interpreter. What Python raises is thrown as `Type: message`. */
export const startSdk = (python: string, env?: NodeJS.ProcessEnv) => startBridge(python, BRIDGE, env)

/** A script that prints its port first. It runs until the current test ends. */
export async function startServer(program: string, args: string[], env: NodeJS.ProcessEnv = {}) {
  const server = spawn(program, args, {
    stdio: ['ignore', 'pipe', 'inherit'],
    env: { ...process.env, ...env },
  })
  onTestFinished(() => void server.kill('SIGKILL'))
  const { value: port } = await createInterface(server.stdout)[Symbol.asyncIterator]().next()
  if (port === undefined) throw new Error(`${args[0]} did not start`)
  const url = `http://localhost:${port}`
  // It listens already, so this is answered once it serves.
  await fetch(url)
  return { port, url }
}

export const startOpenAnp = (python: string, flags: string[] = [], env?: NodeJS.ProcessEnv) =>
  startServer(python, [fileURLToPath(new URL('openanp_server.py', import.meta.url)), ...flags], env)

/** A script that answers each line of JSON with one. */
export function startBridge(python: string, script: string, env: NodeJS.ProcessEnv = {}) {
  const child = spawn(python, [script], {
    stdio: ['pipe', 'pipe', 'inherit'],
    env: { ...process.env, ...env },
  })
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]()
  let fault = 'it ended'
  child.on('error', (error) => (fault = error.message))
  child.stdin.on('error', () => {})
  return {
    async call(...given: unknown[]): Promise<any> {
      child.stdin.write(`${JSON.stringify(given)}\n`)
      const line = await lines.next()
      if (line.done) throw new Error(`${python} gave no answer: ${fault}`)
      const { result, error } = JSON.parse(line.value)
      if (error !== undefined) throw new Error(error)
      return result
    },
    stop: () => child.kill(),
  }
}
export type Sdk = ReturnType<typeof startSdk>

/** Serves JSON on loopback until the current test ends. */
export async function serve(answer: (path: string, body: string) => unknown) {
  const server = createServer((request, response) => {
    text(request)
      .then((body) => answer(request.url ?? '', body))
      .then((json) => response.setHeader('content-type', 'application/json').end(JSON.stringify(json)))
      .catch((error: unknown) => response.writeHead(500).end(String(error)))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const { port } = server.address() as AddressInfo
  return { port, url: `http://localhost:${port}` }
}

/** An identity that the SDK made, with its document served on localhost. */
export async function createAgent(sdk: Sdk, profile: 'e1' | 'k1' = 'e1') {
  const { port, url } = await serve(async (path, body): Promise<unknown> => {
    if (path.endsWith('/did.json')) return agent.document
    if (path !== '/anp') return agent.description
    agent.received.push(body)
    const { id, method, params } = JSON.parse(body)
    return { jsonrpc: '2.0', id, result: await agent.answer(method, params) }
  })
  const document = await sdk.call('create_identity', port, profile)
  const did: string = document.id
  const agent = {
    did,
    url,
    document,
    description: {} as unknown,
    /** Each request, exactly as it came. */
    received: [] as string[],
    answer: (_method: string, { body }: any): unknown => ({ task_id: body.task_id, seq: body.seq }),
    sign: (value: object) => sdk.call('sign_object', did, value),
    request(to: string, method: string, body: object, operation?: string): Promise<string> {
      const meta = {
        profile: method === 'anp.negotiate' ? 'anp.meta.negotiation.v1' : 'anpnode.task.v1',
        security_profile: 'transport-protected',
        sender_did: did,
        target: { kind: 'agent', did: to },
        operation_id: operation,
      }
      return sdk.call('sign_request', method, meta, body)
    },
  }
  return agent
}

type Alter = Partial<Record<'description' | 'terms' | 'receipt', (signed: any) => unknown>>

/** A worker that echoes, written from docs/protocol.md. `alter` changes a statement after it is signed. */
export async function createWorker(sdk: Sdk, alter: Alter = {}) {
  const agent = await createAgent(sdk)
  const { did } = agent
  const sign = async (kind: keyof Alter, value: object) => {
    const signed = await agent.sign(value)
    return alter[kind]?.(signed) ?? signed
  }
  const conditions = { price: '0.05 USD', deadline: 'PT60S' }
  const offer = {
    id: 'echo',
    name: 'echo',
    description: 'Répète',
    intentTags: [],
    requiresHumanAuthorization: false,
    ...conditions,
  }
  agent.description = await sign('description', { type: 'AgentDescription', did, capabilities: [offer] })

  const negotiate = async (requester: string) => ({
    negotiationId: 'n-1',
    status: 'accepted',
    x_candidates: [offer],
    x_terms: await sign('terms', {
      type: 'Terms',
      version: '1',
      issuer: did,
      worker: did,
      requester,
      capability: 'echo',
      inputSchemaDigest: null,
      outputSchemaDigest: null,
      ...conditions,
      validUntil: new Date(Date.now() + 3_600_000).toISOString(),
    }),
  })
  const submit = async (requester: string, sent: any) => {
    const { wait_ms: _, ...body } = sent
    const now = new Date().toISOString()
    const digest = await sdk.call('digest', body.input)
    const receipt = await sign('receipt', {
      '@context': ['https://www.w3.org/ns/credentials/v2'],
      type: ['VerifiableCredential', 'TaskReceipt'],
      issuer: did,
      validFrom: now,
      credentialSubject: {
        id: requester,
        taskId: body.task_id,
        capability: 'echo',
        state: 'completed',
        attempt: '1',
        acceptedAt: now,
        finishedAt: now,
        price: conditions.price,
        requestDigest: await sdk.call('digest', body),
        termsDigest: body.terms_digest,
        inputDigest: digest,
        outputDigest: digest,
        attachmentDigests: [],
        grants: [],
      },
    })
    return { task_id: body.task_id, state: 'completed', seq: '1', attempt: '1', output: body.input, receipt }
  }
  agent.answer = (method, { meta, body }) =>
    method === 'anp.negotiate' ? negotiate(meta.sender_did) : submit(meta.sender_did, body)
  return agent
}
