// Plain ANP against the official Python SDK, in both directions.
import { describe, expect, onTestFinished, test } from 'vitest'
import { createSandbox } from '../support/processes.ts'
import { httpsFlags } from '../support/tls.ts'
import { createAgent, PYTHONS, startOpenAnp, startSdk } from './python/sdk.ts'

// python-sdk.test.ts says so when there are none.

const POINT = { type: 'object', properties: { x: { type: 'number' } }, required: ['x'] }
const MOVE = {
  type: 'object',
  properties: { from: { $ref: '#/$defs/point' }, note: { type: 'string' } },
  required: ['from'],
  $defs: { point: POINT },
}

describe.skipIf(PYTHONS.length === 0).each(PYTHONS.length > 0 ? PYTHONS : ['none'])(
  'the SDK in %s',
  (python) => {
    async function meet(env?: NodeJS.ProcessEnv) {
      const sdk = startSdk(python)
      onTestFinished(() => void sdk.stop())
      const [node, agent] = await Promise.all([createSandbox().start('node', [], env), createAgent(sdk)])
      const call = (name: string, params: object, did = agent.did) =>
        sdk.call('call_method', did, `${node.url}/ad.json`, name, params)
      const offer = (name: string, command: string, ...flags: string[]) =>
        node.must('offer', 'add', name, '--exec', command, '--allow', agent.did, ...flags)
      return { sdk, node, agent, call, offer }
    }

    test('discovers a node, and calls its offers as methods', async () => {
      const { sdk, node, agent, call, offer } = await meet()
      await offer('shout', 'tr a-z A-Z')
      await offer(
        'move',
        'cat',
        '--input-schema',
        JSON.stringify(MOVE),
        '--output-schema',
        '{"type":"object"}',
      )
      await offer('hidden', 'cat', '--unlisted')
      await offer('dear', 'cat', '--price', '1 USD')
      await offer('broken', 'exit 3')

      const { tools } = await sdk.call('discover', agent.did, `${node.url}/ad.json`)
      expect(tools.find(({ name }: any) => name === 'move').parameters).toMatchObject({
        properties: { from: POINT },
        required: ['from'],
      })
      expect(await call('shout', { input: 'é "中" abc' })).toBe('é "中" ABC')
      expect(await call('move', { from: { x: 0.1 } })).toEqual({ from: { x: 0.1 } })
      expect(await call('hidden', { input: 'x' })).toBe('x')
      expect(
        await sdk.call('crawl_and_call', agent.did, `${node.url}/openrpc.json`, 'shout', { input: 'a' }),
      ).toMatchObject({ success: true, result: 'A' })
      await expect(call('move', { from: {} })).rejects.toThrow(/does not meet the offer's schema/)
      await expect(call('dear', { input: 'x' })).rejects.toThrow(
        /costs 1 USD, and is served only under signed terms/,
      )
      await expect(call('broken', { input: 'x' })).rejects.toThrow(/the task is failed/)

      const stranger = await createAgent(sdk, 'k1')
      await expect(call('shout', { input: 'x' }, stranger.did)).rejects.toThrow(/does not admit/)
      await expect(call('hidden', { input: 'x' }, stranger.did)).rejects.toThrow(/KeyError/)
      const { items } = await node.must('task', 'list')
      expect(items.map(({ capability }: any) => capability)).toEqual([
        'broken',
        'shout',
        'hidden',
        'move',
        'shout',
      ])
      expect(items[1]).toMatchObject({
        peer: agent.did,
        bridge: 'anp',
        lacks: ['terms', 'receipt', 'safe_retry'],
      })
      expect((await node.run(['task', 'show', items[1].id])).stdout).toContain(
        'plain ANP, with no agreed terms, no signed receipt',
      )
    })

    test('is kept on the line past its limit of silence, and then told how to wait for the rest', async () => {
      const { call, offer } = await meet({ ANP_NODE_BRIDGES_WAIT: '11s' })
      await offer('slow', 'sleep 13; echo -n done')
      const error = await call('slow', { input: '' }).catch(String)
      const [, id] = /still running; call rpc.wait with task_id "(.*?)"/.exec(error) ?? []
      expect(await call('rpc.wait', { task_id: id })).toBe('done')
    })

    test.each([false, true])(
      'has its legacy header accepted only where that is switched on: %s',
      async (isOn) => {
        const { sdk, node, agent, offer } = await meet(isOn ? { ANP_NODE_BRIDGES_LEGACY_HEADER: 'true' } : {})
        await offer('echo', 'cat')
        const headers = await sdk.call('legacy_header', agent.did, `${node.url}/rpc`)
        const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'echo', params: { input: 'hi' } })
        const post = () => fetch(`${node.url}/rpc`, { method: 'POST', headers, body })
        const said = isOn
          ? { result: 'hi' }
          : { error: { message: expect.stringContaining('bridges.legacyHeader') } }
        expect(await (await post()).json()).toMatchObject(said)
        expect((await post()).status).toBe(401)
      },
    )

    test('serves an OpenANP agent with authentication on, which a node shows and hires', async () => {
      const sandbox = createSandbox()
      const { certFile, flags: tls } = await httpsFlags(sandbox.folder)
      const [node, plain, { url }] = await Promise.all([
        sandbox.start('node', tls),
        sandbox.start('plain'),
        startOpenAnp(python, ['--auth'], { SSL_CERT_FILE: certFile }),
      ])
      const hotel = `${url}/hotel/ad.json`
      expect((await fetch(`${url}/hotel/interface.json`)).status).toBe(401)

      const shown = await node.run(['peer', 'show', hotel])
      expect(shown.stdout).toMatch(
        /speaks +plain ANP, with no agreed terms, no signed receipt, no safe retry/,
      )
      expect(shown.stdout).toMatch(/offer +search_rooms\ndescription +Finds vacant rooms/)
      const hired = await node.run(['delegate', hotel, 'search_rooms', '--input', '{"city":"杭州"}'])
      expect([hired.stdout, hired.stderr]).toEqual([
        '{"city":"杭州"}\n',
        expect.stringContaining('no signed receipt'),
      ])
      await node.must('peer', 'add', 'hotel', hotel)
      expect(await node.must('delegate', 'hotel', 'greet', '--input', '{}')).toMatchObject({
        output: node.did,
        bridge: 'anp',
      })
      expect(
        (await node.must('delegate', `${url}/hotel`, 'book', '--bridge', '--text', '12')).output,
      ).toEqual({ room: '12' })
      expect((await node.run(['delegate', 'hotel', 'book', '--text', 'attic', '--json'])).json).toMatchObject(
        {
          state: 'failed',
          error: { code: 'handler_failed' },
        },
      )

      const refusal = async (...args: string[]) =>
        (await node.run(['delegate', ...args, '--json'])).json.error
      expect(await refusal('hotel', 'book', '--input', '{"room":1}')).toMatchObject({ code: 'invalid_input' })
      expect((await refusal('hotel', 'swim', '--text', '')).message).toMatch(/it offers .*search_rooms/)
      expect(await refusal(hotel, 'book', '--text', '1', '--no-bridge')).toMatchObject({
        code: 'unsupported',
      })
      expect((await refusal(`${url}/hotel`, 'book', '--text', '1')).hint).toContain('--bridge')
      // The SDK fetches a caller's document over https only.
      expect((await plain.run(['peer', 'show', hotel])).stderr).toMatch(/HTTP 401[^]*over https/)
    })
  },
)
