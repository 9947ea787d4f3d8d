import { spawn, spawnSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, type TestContext, test } from 'vitest'
import { runScript, shellBlocks } from '../support/manual.ts'
import { createSandbox, finished, ROOT, type Sandbox } from '../support/processes.ts'
import { requireThat } from './support.ts'

const CONSUMER = `
import { type AnpNode, createNode } from 'anp-node'
import { type Client, createClient, type Task } from 'anp-node/client'

const node: AnpNode = await createNode({ home: 'home', settings: { port: 0, api: { port: 0 } } })
const { token } = await node.api.tokens.create({ name: 'consumer', scope: 'agent' })
const client: Client = createClient({ url: node.apiUrl, token })
const tasks: Task[] = (await client.tasks.list()).items
// A merge runs in a child process, whose file nothing imports.
await client.state.edit({ key: 'profile/me', edits: [{ op: 'set', path: ['city'], value: 'Oslo' }] })
const { body } = await client.state.get({ key: 'profile/me' })
console.log(JSON.stringify({ same: (await client.node.status()).did === node.did, tasks, body }))
await node.close()

// Types that had decayed to any would leave these directives unused, which is an error.
export function misuse(): void {
  // @ts-expect-error
  void client.tasks.get({ id: 1 })
  // @ts-expect-error
  void createNode({ settings: { prot: 0 } })
}
`

// A git hook sets GIT_DIR, and "npm run" its own prefix. Both would lead back to the checkout.
const TOOL_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(GIT_|npm_config_local_prefix$)/.test(name)),
)

async function run(cwd: string, [program = '', ...args]: string[], env = TOOL_ENV) {
  const result = await finished(spawn(program, args, { cwd, env }))
  expect(result.status, `${program} ${args.join(' ')}\n${result.stdout}${result.stderr}`).toBe(0)
  return result
}

const npm = (cwd: string, ...args: string[]) => run(cwd, ['npm', ...args, '--prefer-offline', '--no-audit'])

/** A repository of the working files, so that uncommitted changes count and the checkout is left alone. */
async function copySource(context: TestContext, { folder }: Sandbox) {
  const isCheckout = spawnSync('git', ['rev-parse'], { cwd: ROOT }).status === 0
  requireThat(
    context,
    isCheckout && spawnSync('npm', ['--version']).status === 0,
    'npm, git and a git checkout',
  )
  const source = join(folder, 'source')
  const listed = await run(ROOT, ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard'])
  for (const name of listed.stdout.split('\0')) {
    if (name !== '' && existsSync(join(ROOT, name))) cpSync(join(ROOT, name), join(source, name))
  }
  const git = [
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    '-c',
    'commit.gpgsign=false',
  ]
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Copy']]) await run(source, [...git, ...args])
  return source
}

async function pack(source: string) {
  // The last test here shows that npm ci gives these.
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'))
  const { stdout } = await npm(source, 'pack', '--silent')
  return join(source, stdout.trim().split('\n').at(-1) as string)
}

test.for([
  ['npm pack', pack],
  ['a git URL', async (source: string) => `git+${pathToFileURL(source).href}`],
] as const)(
  'installed from %s, the demo and the tutorial run and both exports work, with their types',
  async ([, specOf], context) => {
    const sandbox = createSandbox()
    const spec = await specOf(await copySource(context, sandbox))
    const consumer = join(sandbox.folder, 'consumer')
    mkdirSync(consumer)
    writeFileSync(join(consumer, 'package.json'), JSON.stringify({ private: true, type: 'module' }))
    await npm(consumer, 'install', spec, '@types/node@20')

    const demo = await run(
      consumer,
      [join(consumer, 'node_modules/.bin/anp-node'), 'demo', '--json'],
      sandbox.env,
    )
    expect(demo.json).toMatchObject({ ok: true, task: { state: 'completed' }, verification: { valid: true } })

    if (specOf === pack) {
      const [install, ...steps] = shellBlocks('docs/tutorial.md')
      expect(install).toContain(`npm install --global ./${basename(spec)}`)
      const { status, stdout, stderr } = await runScript(
        sandbox,
        steps.join(''),
        join(consumer, 'node_modules/.bin/anp-node'),
      )
      expect(status, stderr).toBe(0)
      expect(stderr).toContain('credential_required')
      expect(stdout).toMatch(
        /^ *3\n[^]*^ *4\n[^]*^valid\n[^]*^refused\n[^]*^```data\nDeliveries go to gate 4[^]*^you pay +USD +(0.00 +){4}0.05 /m,
      )
    }

    writeFileSync(join(consumer, 'main.ts'), CONSUMER)
    const compilerOptions = {
      strict: true,
      module: 'nodenext',
      target: 'es2023',
      types: ['node'],
      skipLibCheck: false,
    }
    writeFileSync(join(consumer, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['main.ts'] }))
    await run(consumer, [join(ROOT, 'node_modules/.bin/tsc')])
    expect((await run(consumer, [process.execPath, 'main.js'], sandbox.env)).json).toEqual({
      same: true,
      tasks: [],
      body: { city: 'Oslo' },
    })
    // Nor does anything import the thread that checks signatures.
    const thread = join(consumer, 'node_modules/anp-node/dist/node/core/signatures/child.js')
    await run(consumer, [process.execPath, '--check', thread])
  },
)

test("the README's npm commands run the demo and link the CLI, with no compiler on the PATH", async (context) => {
  const sandbox = createSandbox()
  const source = await copySource(context, sandbox)
  const prefix = join(sandbox.folder, 'prefix')
  const bin = join(prefix, 'bin')
  for (const folder of [bin, join(prefix, 'lib')]) mkdirSync(folder, { recursive: true })
  for (const program of ['node', 'npm', 'sh', 'sleep', 'wc']) {
    symlinkSync((await run(source, ['sh', '-c', `command -v ${program}`])).stdout.trim(), join(bin, program))
  }
  const script = 'npm ci && npm link && npm run demo && cd .. && anp-node --version'

  const { stdout } = await run(source, [join(bin, 'sh'), '-c', script], {
    ...TOOL_ENV,
    PATH: bin,
    npm_config_prefix: prefix,
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
  })
  expect(stdout).toMatch(/The receipt is verified[^]*\n\d+\.\d+\.\d+\n$/)
})
