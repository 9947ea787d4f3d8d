import { spawn } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { CLI, http, offerCommand, tryTask, vouch } from '../../e2e/fixtures.ts'
import { section } from '../../support/manual.ts'
import { createSandbox, finished, freePort, listenOnLoopback, ROOT, until } from '../../support/processes.ts'
import { httpsFlags } from '../../support/tls.ts'
import { requireThat } from '../support.ts'
import { programOf, serve } from './servers.ts'

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8')
const TRACE = '4bf92f3577b34da6a3ce929d0e0e4736'
const traceparent = `00-${TRACE}-00f067aa0ba902b7-01`

test('Prometheus reads every documented metric, and the shipped alerts fire', async (context) => {
  const prometheus = programOf(context, 'prometheus')
  const sandbox = createSandbox()
  const [metricsPort, port, https] = [await freePort(), await freePort(), await httpsFlags(sandbox.folder)]
  const trusting = { ANP_NODE_NETWORK_CA: https.certFile }
  const [node, peer, issuer] = await Promise.all([
    sandbox.start('node', https.flags, { ANP_NODE_METRICS_PORT: String(metricsPort) }),
    sandbox.start('peer', [], trusting),
    sandbox.start('issuer'),
  ])
  await vouch(issuer, peer, 'Member')
  await offerCommand(node, 'club', 'cat', { allow: [`credential:Member@${issuer.did}`] })
  await offerCommand(node, 'idle', '', { handler: { type: 'pull' } })
  expect(await tryTask(peer, node, 'club')).toBe('completed')
  expect(await tryTask(peer, node, 'absent')).not.toBe('completed')
  await peer.client.delegate(node.did, 'idle', 'a-private-input', { detach: true })
  await issuer.kill()
  await node.client.delegate(issuer.did, 'any', '', { detach: true })
  await http(node, 'GET /v1/status', undefined, { authorization: 'Bearer wrong' })

  // The rules as shipped, with no patience.
  const rules = read('docker/alerts.yaml')
    .replace(/ +for: .*\n/g, '')
    .replace(/> (600|3600)/g, '> 1')
  const config = {
    global: { scrape_interval: '200ms', scrape_timeout: '200ms', evaluation_interval: '200ms' },
    rule_files: [sandbox.write('alerts.yaml', rules)],
    scrape_configs: [{ job_name: 'anp-node', static_configs: [{ targets: [`127.0.0.1:${metricsPort}`] }] }],
  }
  const flags = [`--web.listen-address=127.0.0.1:${port}`, `--storage.tsdb.path=${sandbox.folder}/data`]
  await serve(
    context,
    [prometheus, `--config.file=${sandbox.write('prometheus.yaml', JSON.stringify(config))}`, ...flags],
    port,
  )
  const ask = async (query: string): Promise<any[]> => {
    const answer = await fetch(`http://127.0.0.1:${port}/api/v1/query?${new URLSearchParams({ query })}`)
    return answer.ok ? ((await answer.json()) as any).data.result : []
  }
  const firing = async (...names: string[]) => {
    const all = (await ask('ALERTS')).map(({ metric }) => metric.alertname)
    return names.every((name) => all.includes(name))
  }
  await until(() => firing('QueueStuck', 'OutboxStuck', 'BackupOld'), 'the alerts')
  for (const holds of [
    'anp_node_queue_tasks{offer="idle"} == 1',
    'anp_node_outbox_letters >= 1',
    'anp_node_refusals_total{listener="local",code="unauthorized"} == 1',
    'anp_node_refusals_total{listener="public"} >= 1',
    'anp_node_status_lists == 2',
    '0 < anp_node_status_oldest_seconds < 120',
    'anp_node_documents_cached == 2',
    'anp_node_task_seconds_count{role="worker",state="completed"} == 1',
    'anp_node_request_seconds_count{method="anpnode.task.submit"} >= 2',
    'anp_node_certificate_expiry_timestamp_seconds > time()',
  ])
    await until(async () => (await ask(holds)).length > 0, holds, 15_000)

  const page = await (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text()
  const namesIn = (all: string, pattern: RegExp) =>
    [...new Set([...all.matchAll(pattern)].map(([, name]) => name as string))].sort()
  const served = namesIn(page, /^# TYPE anp_node_(\w+)/gm)
  const table =
    section('docs/guides/operating.md', '### Metrics')
      .match(/^\| `.*? \|/gm)
      ?.join('') ?? ''
  expect(namesIn(table, /`(\w+)[`{]/g)).toEqual(served)
  expect(served).toEqual(expect.arrayContaining(namesIn(rules, /anp_node_(\w+?)(?:_bucket)?\b/g)))
  expect(page).not.toMatch(/did:|a-private-input/)
  expect((await fetch(`http://127.0.0.1:${metricsPort}/v1/status`)).status).toBe(404)
  await node.kill()
  await until(() => firing('NodeDown'), 'the alert for a node that is down')
})

async function record() {
  const heard: { url?: string; headers: any; body: string }[] = []
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      heard.push({ url: request.url, headers: request.headers, body })
      response.end('{"output": ""}')
    })
  })
  const { port, close } = await listenOnLoopback(server)
  onTestFinished(close)
  return { url: `http://127.0.0.1:${port}`, heard }
}

test("an agent's trace context reaches each kind of handler, and what that delegates", async () => {
  const sandbox = createSandbox()
  const [requester, worker] = await sandbox.startAll(['requester', 'worker'], {
    TRACEPARENT: 'of the daemon',
  })
  const hook = await record()
  await offerCommand(worker, 'exec', 'printf "%s %s" "$TRACEPARENT" "$TRACESTATE"')
  await offerCommand(worker, 'hook', '', { handler: { type: 'webhook', url: hook.url } })
  await offerCommand(worker, 'pull', '', { handler: { type: 'pull' } })
  const onward = `env -u ANP_TOKEN -u ANP_API_URL ${CLI} delegate ${worker.did} exec --text x --home ${requester.home}`
  await offerCommand(worker, 'chain', onward)
  const send = async (capability: string, headers: Record<string, string>, wait = '30s') =>
    (
      await http(
        requester,
        `POST /v1/tasks?wait=${wait}`,
        { peer: worker.did, capability, input: '' },
        headers,
      )
    ).json
  const trace = { traceparent, tracestate: 'vendor=$(id)' }

  expect((await send('exec', trace)).output).toBe(`${traceparent} vendor=$(id)`)
  expect((await send('chain', trace)).output.trim()).toBe(`${traceparent} vendor=$(id)`)
  for (const unreadable of [
    {},
    { traceparent: traceparent.replace(TRACE, '0'.repeat(32)), tracestate: 'a=b' },
  ])
    expect((await send('exec', unreadable as never)).output).toBe(' ')
  await send('hook', trace)
  expect(hook.heard).toMatchObject([{ headers: trace }])
  await send('pull', trace, '1ms')
  expect((await worker.client.work.claim({ wait: '30s' })).items).toMatchObject([trace])
})

// OTLP's JSON differs from protobuf's own only in that ids are hexadecimal.
const PARSE = `
import base64, json, sys
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
ids = ("traceId", "spanId", "parentSpanId")
def recode(one): return {k: base64.b64encode(bytes.fromhex(v)).decode() if k in ids else v for k, v in one.items()}
for line in sys.stdin:
    for span in ParseDict(json.loads(line, object_hook=recode), ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans:
        print(json.dumps([span.name, span.trace_id.hex(), span.parent_span_id.hex(), span.span_id.hex()]))`

test("each node exports its span as OpenTelemetry's own schema reads it", async (context) => {
  const python = join(process.env.TEST_CREWAI ?? join(ROOT, '.ci/tools/crewai'), 'bin/python')
  requireThat(context, existsSync(python), 'opentelemetry-proto, which ".ci/run tools" installs')
  const collector = await record()
  const env = { ANP_NODE_OTLP_URL: collector.url, ANP_NODE_OTLP_HEADERS: 'authorization=Bearer%20key' }
  const [requester, worker] = await createSandbox().startAll(['requester', 'worker'], env)
  await offerCommand(worker, 'exec', 'printf %s "$TRACEPARENT"')
  await requester.client.delegate(worker.did, 'exec', '', { traceparent: traceparent.replace(/01$/, '00') })
  const { output } = await requester.client.delegate(worker.did, 'exec', 'a-private-input', { traceparent })
  await Promise.all([requester.kill('SIGTERM'), worker.kill('SIGTERM')])

  const sent = {
    url: '/v1/traces',
    headers: { authorization: 'Bearer key', 'content-type': 'application/json' },
  }
  expect(collector.heard).toMatchObject([sent, sent])
  const bodies = collector.heard.map(({ body }) => body).join('\n')
  expect(bodies).not.toContain('a-private-input')
  const { stdout, stderr } = await finished(spawn(python, ['-c', PARSE]), bodies)
  const spans = stdout
    .trim()
    .split('\n')
    .sort()
    .map((line) => JSON.parse(line || 'null'))
  expect(spans, stderr).toEqual([
    ['delegate exec', TRACE, '00f067aa0ba902b7', expect.any(String)],
    ['run exec', TRACE, spans[0]?.[3], (output as string).split('-')[2]],
  ])
})
