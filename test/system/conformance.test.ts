// The conformance kit against a sound node, deliberately broken ones, and others' servers.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { createSandbox, Daemon, freePort, ROOT, Sandbox } from '../support/processes.ts'
import { httpsFlags } from '../support/tls.ts'
import { A2A_PYTHON, startJsPainter, startPythonPainter } from './a2a/servers.ts'
import { PYTHONS, serve, startOpenAnp } from './python/sdk.ts'
import { allAudit, allRecords, requireThat } from './support.ts'

const idsOf = ({ results }: any, wanted: string): string[] =>
  results.filter(({ status }: any) => status === wanted).map(({ id }: any) => id)

const GATE = 'node/core/gate/gate.js'
const KERNEL = 'protocol/spaces/checks.js'
const HTTP = 'did/http-signature.js'

/** What is wrong with the node, the change that makes it so, the checks that must fail, and what the first must say. */
const FAULTS: [string, [file: string, text: string, replacement: string], string[], RegExp][] = [
  [
    'serves a document that its root did not sign',
    [
      'node/identity/pages.js',
      'JSON.stringify(best.document)',
      "JSON.stringify({ ...best.document, controller: 'x' })",
    ],
    ['identity.proof'],
    /signature|proof/,
  ],
  [
    'changes its description after signing it',
    [
      'node/identity/pages.js',
      'JSON.stringify(await description.for())',
      "JSON.stringify({ ...(await description.for()), name: 'x' })",
    ],
    ['description.proof'],
    /is not signed by/,
  ],
  [
    'takes an unsigned body',
    [HTTP, "request.body.length > 0 ? ['content-digest'] : []", '[]'],
    ['auth.coverage'],
    /an unsigned body with HTTP 200/,
  ],
  [
    'does not compare the digest of a plain request',
    [HTTP, 'checkDigest(request);', ';'],
    ['auth.body'],
    /a changed body with HTTP 200/,
  ],
  [
    'forgets the nonces of plain requests',
    ['node/bridges/inward/door.js', 'spendNonce?.();', ''],
    ['auth.replay'],
    /a second time/,
  ],
  [
    'forgets the nonces of envelopes',
    [GATE, 'spendNonce();', ''],
    ['core.replay'],
    /accepted the same envelope a second time/,
  ],
  [
    'ignores the time of a proof',
    [GATE, 'checkTime(claim.input', 'void (claim.input'],
    ['core.expiry', 'core.future'],
    /accepted a proof of an hour ago/,
  ],
  [
    'does not verify signatures',
    [GATE, 'verifyOrigin(envelope, claim, document, check)', 'undefined'],
    ['core.key'],
    /accepted a forged proof/,
  ],
  [
    'does not compare the digest of an envelope',
    [GATE, 'checkContent(envelope, claim);', ''],
    ['core.content'],
    /changed after it was signed/,
  ],
  [
    'takes a changed request for a repeat',
    ['node/core/gate/results.js', 'stored.meaning === call.meaning', 'true'],
    ['tasks.conflict'],
    /accepted another input/,
  ],
  [
    'runs a repeated task again',
    ['node/tasks/methods/submit.js', 'task === undefined && !isBarred', '!isBarred'],
    ['tasks.idempotence'],
    /another result/,
  ],
  [
    'shows a task to anyone',
    ['node/tasks/worker/find.js', 'lineage.same(plain.peer, caller)', 'true'],
    ['tasks.privacy'],
    /a stranger's request/,
  ],
  [
    'signs a receipt for another output',
    ['node/tasks/worker/finish.js', 'outputDigest: output?.digest', 'outputDigest: task.requestDigest'],
    ['tasks.receipt'],
    /outputDigest does not match/,
  ],
  [
    'takes a task after its deadline',
    ['node/tasks/methods/submit.js', 'asked <= work.now', 'false'],
    ['tasks.expiry'],
    /a deadline of an hour ago/,
  ],
  [
    'never looks at a status list',
    ['node/trust/verifier.js', 'await this.checkStatus(credential);', ''],
    ['credentials.revocation'],
    /after the revocation, it accepted it/,
  ],
  [
    "takes another's credential",
    ['node/trust/verifier.js', 'this.#trust.core.lineage.same(subject, holder)', 'true'],
    ['credentials.holder'],
    /not its subject/,
  ],
  [
    'lets the last writer win',
    [KERNEL, 'ifRevision === 0 && !isLive', 'ifRevision === 0'],
    ['spaces.concurrency'],
    /4 of 4 committed/,
  ],
  [
    'keeps no tombstones',
    [KERNEL, "state === 'forgotten'", 'false'],
    ['spaces.tombstone'],
    /a write of its key came to commit/,
  ],
  [
    'goes on honouring ended grants',
    ['node/spaces/grants/access.js', '(ended !== undefined)', '(false)'],
    ['spaces.revocation', 'spaces.expiry'],
    /accepted a read under a revoked grant/,
  ],
  [
    'takes any token for A2A',
    ['node/bridges/a2a/server.js', 'api.tokens.findCaller(token);', "'partner';"],
    ['a2a.auth'],
    /did not answer 401/,
  ],
]

// Each test goes on from where the one before it left the node.
describe('a node whose operator sets things aside for the kit', () => {
  const SETTINGS = { ANP_NODE_TRUST_STATUS_MAX_AGE: '1s' }
  const sandbox = new Sandbox()
  let checker: Daemon
  let node: Daemon

  async function restart(fault?: string[]) {
    await node.kill('SIGTERM')
    const broken = fault && {
      BREAK: JSON.stringify(fault),
      NODE_OPTIONS: `--import ${join(ROOT, 'test/system/broken-node.js')}`,
    }
    await new Daemon(sandbox, 'node', [], { ...SETTINGS, ...broken }).start([]).finally(() => {
      node.pid = JSON.parse(sandbox.read('node/run.json')).pid
    })
  }

  beforeAll(async () => {
    checker = await sandbox.start('checker')
    node = await sandbox.start('node', ['--a2a'], SETTINGS)
    await node.must('offer', 'add', 'precious', '--exec', 'cat', '--allow', checker.did)
    await node.must('memory', 'add', 'Not for checks')
    await node.must('memory', 'share', 'default', checker.did, '--can', 'read,write,forget')
  })
  afterAll(() => sandbox.clear())

  test('is left as it was until then, and is told how', async () => {
    const before = await allAudit(node.client)
    const report = await checker.must('conformance', node.url)
    expect(idsOf(report, 'not_offered').map((id) => id.split('.')[0])).toEqual(
      expect.arrayContaining(['tasks', 'credentials', 'spaces']),
    )
    const since = (await allAudit(node.client)).slice(0, -before.length)
    expect([...new Set(since.map(({ type }) => type))].filter((type) => type !== 'audit.sealed')).toEqual([
      'request.refused',
    ])
    expect(await allRecords(node.client)).toHaveLength(1)
    expect((await checker.must('credential', 'list')).items).toEqual([])

    // The report's own advice sets it all up.
    const advice = new Set<string>(
      report.results.flatMap(({ detail = '' }) => detail.match(/anp-node .*?(?=, then|$)/g) ?? []),
    )
    expect(advice.size).toBe(4)
    const { token } = await node.must('token', 'create', 'partner', '--scope', 'a2a')
    for (const command of advice) {
      const words = (command.match(/"[^"]*"|\S+/g) as string[])
        .slice(1)
        .map((word) => word.replaceAll('"', ''))
      await node.must(
        ...words,
        ...(words[2] === 'conformance' && words[0] === 'offer' ? ['--allow', 'token:partner'] : []),
      )
    }
    await checker.must('peer', 'add', 'by-a2a', `${node.url}/.well-known/agent-card.json`, '--token', token)
  })

  test('passes every check, in each form of the report, and is left with no record', async () => {
    const run = await checker.run(['conformance', node.did, '--html', 'report.html', '--junit', 'report.xml'])
    expect([run.status, run.stdout]).toEqual([
      0,
      expect.stringMatching(/: 65 passed, 0 failed, 0 not offered\n$/),
    ])
    expect(sandbox.read('report.xml')).toMatch(/<testsuites [^>]* tests="65" failures="0" skipped="0">/)
    expect(sandbox.read('report.html').match(/<td class="passed">/g)).toHaveLength(65)
    expect(sandbox.read('report.html')).not.toMatch(/<script|<link|src=|href=|url\(/)
    expect((await node.must('memory', 'list', '--space', 'conformance')).items).toHaveLength(1)
    expect((await node.must('task', 'list')).items.map(({ capability }: any) => capability)).toEqual([
      'conformance',
      'conformance',
    ])

    for (const [, page, anchor] of run.stdout.matchAll(/\[anp-node (\S+)#(\S+)\]/g)) {
      const headings = readFileSync(join(ROOT, 'docs', page as string), 'utf8').match(/^#+ .*/gm) ?? []
      expect(
        headings.map((one) =>
          one
            .toLowerCase()
            .replace(/^#+ |[^\w -]/g, '')
            .replaceAll(' ', '-'),
        ),
      ).toContain(anchor)
    }
  })

  test.each(FAULTS)('fails once it %s', async (_name, fault, failing, reason) => {
    await restart(fault)
    const profile = failing[0]?.split('.')[0] as string
    const { status, json: report } = await checker.run([
      'conformance',
      node.url,
      '--profile',
      profile,
      '--patience',
      '4s',
      '--json',
    ])
    expect([status, idsOf(report, 'failed')]).toEqual([1, failing])
    expect(report.results.find(({ id }: any) => id === failing[0]).detail).toMatch(reason)
  })
})

describe.skipIf(PYTHONS.length === 0).each(PYTHONS.length > 0 ? PYTHONS : ['none'])(
  'the SDK in %s',
  (python) => {
    test('serves OpenANP, of which the kit says what the docs record', async () => {
      const sandbox = createSandbox()
      const { certFile, flags } = await httpsFlags(sandbox.folder)
      const [checker, { url }] = await Promise.all([
        sandbox.start('checker', flags),
        startOpenAnp(python, ['--auth'], { SSL_CERT_FILE: certFile }),
      ])
      const { json: report } = await checker.run(['conformance', `${url}/hotel/ad.json`, '--json'])
      const version = /python-([\d.]+)/.exec(python)?.[1]
      const row = readFileSync(join(ROOT, 'docs/guides/bridges.md'), 'utf8')
        .split('\n')
        .find((line) => line.startsWith(`| OpenANP ${version}`))
      const failed = idsOf(report, 'failed')
        .map((id) => `\`${id}\``)
        .join(', ')
      expect(row, JSON.stringify(report.results.filter(({ status }: any) => status === 'failed'))).toContain(
        `| ${report.passed} | ${report.notOffered} | ${failed} |`,
      )
    })
  },
)

test.for([startJsPainter, startPythonPainter])(
  'an official A2A server passes what it offers',
  async (start, context) => {
    requireThat(context, start === startJsPainter || A2A_PYTHON !== undefined, 'TEST_A2A_PYTHON')
    const [checker, url] = await Promise.all([createSandbox().start('checker'), start('1.0')])
    await checker.must('peer', 'add', 'painter', url, '--token', 'sesame')
    const report = await checker.must('conformance', 'painter', '--offer', 'paint')
    expect(idsOf(report, 'passed')).toEqual(
      ['card', 'method', 'unknown', 'version', 'send', 'cancel'].map((id) => `a2a.${id}`),
    )
  },
)

test("a peer's words stay text in each form of the report, and a peer that is down gets none", async () => {
  const sandbox = createSandbox()
  const checker = await sandbox.start('checker')
  const words = '<script>alert(1)</script>"\u001b[2J\u202e'
  const card = {
    name: 'x',
    description: 'x',
    version: '1',
    capabilities: {},
    defaultInputModes: [],
    defaultOutputModes: [],
    skills: [{ id: 'conformance' }],
  }
  const { url } = await serve((path) =>
    path === '/rpc'
      ? { error: { code: 1, message: words } }
      : {
          ...card,
          supportedInterfaces: [{ url: '/rpc', protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
        },
  )
  const { stdout } = await checker.run(['conformance', url, '--html', 'report.html', '--junit', 'report.xml'])
  for (const text of [stdout, sandbox.read('report.html'), sandbox.read('report.xml')]) {
    expect(text).toContain('alert(1)')
    for (const raw of ['\u001b', '\u202e', ...(text === stdout ? [] : ['<script'])])
      expect(text).not.toContain(raw)
  }
  const down = await checker.run(['conformance', `http://localhost:${await freePort()}`, '--json'])
  expect(down.json.error.code).toBe('unreachable')
})
