import { spawn } from 'node:child_process'
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { SETTING_NAMES, SettingsSchema } from '../config/settings.ts'
import { read, runScript, shellBlocks } from './support/manual.ts'
import { createSandbox, finished, ROOT } from './support/processes.ts'

const filesUnder = (folder: string) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`)

const PAGES = ['README.md', ...filesUnder('docs').filter((path) => path.endsWith('.md'))]

function anchorsOf(page: string) {
  const prose = read(page).replace(/```.*?```/gs, '')
  return (prose.match(/^#+ .*/gm) ?? []).map((heading) =>
    heading
      .toLowerCase()
      .replace(/^#+ |[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

function exists(target: string) {
  const [path = '', anchor] = target.split('#')
  return existsSync(join(ROOT, path)) && (anchor === undefined || anchorsOf(path).includes(anchor))
}

test('the anp-node commands of the README and the tour run as shown', { timeout: 180_000 }, async () => {
  const sandbox = createSandbox()
  writeFileSync(join(sandbox.folder, 'README.md'), 'five words are in here\n')
  cpSync(join(ROOT, 'examples'), join(sandbox.folder, 'examples'), { recursive: true })
  const script = ['README.md', 'docs/tour.md']
    .flatMap(shellBlocks)
    .filter((block) => !block.startsWith('npm'))
  const { status, stdout, stderr } = await runScript(sandbox, script.join(''))
  expect(status, stderr).toBe(0)
  expect(stdout).toMatch(
    /^ *5\n[^]*^HELLO[^]*^sort  0.02 USD[^]*^five words[^]*^rated [^]*^you pay +USD +(0.00 +){4}0.02 [^]*owner  Alice prefers[^]*^forgot 1 record[^]*1 of 1 cases[^]*^# Skill: refunds[^]*mcpServers[^]*^imported markdown[^]*as mem0[^]*as pack[^]*peer \(orders\)  Deliveries[^]*^state +revoked[^]*^```data\nDeliveries[^]*Thank you[^]*^QUIETLY[^]* passed, 0 failed[^]*^ *3\n[^]*^valid\n[^]*^tasks interrupted +0/m,
  )
  expect(gunzipSync(readFileSync(join(sandbox.folder, 'results/all.gz'))).toString()).toBe(
    'five words are in here\n',
  )
})

test("the README's other commands are those that the install test and CI run", () => {
  const others = shellBlocks('README.md').filter((block) => block.startsWith('npm'))
  expect(others).toEqual(['npm ci && npm link\n', 'npm ci && npm run demo\n', 'npm ci && npm test\n'])
})

test('the embedding example runs', async () => {
  const { env } = createSandbox()
  const { stdout } = await finished(spawn(process.execPath, [join(ROOT, 'examples/embedded.js')], { env }))
  expect(stdout).toBe('completed Hello, world\n')
})

test('the settings page lists every setting, with its real default', () => {
  const rows = [...read('docs/reference/settings.md').matchAll(/^\| (`.*?`) \| (?:`(.*?)` )?\|/gm)]
  const names = rows.flatMap(([, cell]) => (cell as string).replaceAll('`', '').split(', '))
  expect(names.toSorted()).toEqual(SETTING_NAMES.toSorted())
  const documented: Record<string, any> = {}
  for (const [, cell, value] of rows.filter((row) => row[2] !== undefined)) {
    const [first = '', second] = (cell as string).slice(1, -1).split('.')
    documented[first] = second === undefined ? value : { ...documented[first], [second]: value }
  }
  expect(SettingsSchema.parse(documented)).toEqual(SettingsSchema.parse({}))
})

test.each(PAGES)('the links, headings and test files that %s names exist', (page) => {
  const links = [...read(page).matchAll(/\]\((?!http)([^)]+)/g)].map(([, link = '']) =>
    link.startsWith('#') ? `${page}${link}` : join(dirname(page), link),
  )
  const tests = [...read(page).matchAll(/`(test\/[\w./-]+)`/g)].map(([, path]) => path as string)
  expect([...links, ...tests].filter((target) => !exists(target))).toEqual([])
})

test('the pages and headings that the source names exist', () => {
  const named = ['cli', 'config', 'docker', 'node', 'protocol']
    .flatMap(filesUnder)
    .filter((path) => /\.(ts|yaml|service)$/.test(path))
    .flatMap((path) => [...read(path).matchAll(/(?:docs\/|anp-node )([a-z/-]+\.md(?:#[\w-]+)?)/g)])
    .map(([, target]) => `docs/${target}`)
  expect(named).not.toEqual([])
  expect(named.filter((target) => !exists(target))).toEqual([])
})

test('the README leads to every page', () => {
  const unlisted = PAGES.slice(1).filter((page) => !read('README.md').includes(`(${page})`))
  expect(unlisted).toEqual([])
})
