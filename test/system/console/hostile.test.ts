import { createServer } from 'node:http'
import { expect, test } from 'vitest'
import { createSandbox, listenOnLoopback } from '../../support/processes.ts'
import { newPage, openConsole, press, see, visit } from './browser.ts'
import { setScene } from './scene.ts'

// Short, since a tag must have room for it. It ends in an override, an isolate and a hidden letter.
const ATTACK = '"><img src=x onerror=alert(1)>\u202e\u2066\u{e0041}'
const SPELLED = '"><img src=x onerror=alert(1)>\\u{202e}\\u{2066}\\u{e0041}'
const WITH_PEER_TEXT =
  'task task-failed task-asking task-received request signal contradiction skill question payment memory record as-peer peer try credentials directory ledger'

const READ_PAGE = `({
  text: document.body.textContent + [...document.querySelectorAll('[title], [aria-label]')].map((one) => one.title + one.ariaLabel).join(),
  addresses: [...document.querySelectorAll('body [href], body [src]')].map((one) => one.getAttribute('href') ?? one.getAttribute('src')),
  handlers: [...document.querySelectorAll('*')].flatMap((one) => one.getAttributeNames().filter((name) => name.startsWith('on'))),
})`

test("a peer's markup, script URLs and direction overrides stay text on every page", async (context) => {
  const { node, places } = await setScene(createSandbox(), (text) =>
    text.length < 12 ? text + ATTACK : `javascript:alert(1)// ${text}${ATTACK}`,
  )
  const page = await openConsole(context, node)
  const showing: string[] = []
  for (const [name, place] of Object.entries(places)) {
    await visit(page, place)
    const { text, addresses, handlers } = await page.evaluate<{
      text: string
      addresses: string[]
      handlers: string[]
    }>(READ_PAGE)
    expect(text, name).not.toMatch(/[\u202a-\u202e\u2066-\u2069\u{e0041}]/u)
    expect(
      [...handlers, ...addresses.filter((one) => !one.startsWith('#/') && one !== 'icon.svg')],
      name,
    ).toEqual([])
    if (text.includes(SPELLED.slice(1))) showing.push(name)
  }
  expect(showing).toEqual(expect.arrayContaining(WITH_PEER_TEXT.split(' ')))
})

test('the policy lets no string become markup or script, and nothing load from elsewhere', async (context) => {
  const node = await createSandbox().start('node')
  const page = await newPage(context)
  await page.goto(`${node.apiUrl}/console`)
  await see(page, 'Sign in from a terminal')
  await expect(page.evaluate("document.body.innerHTML = '<b>x</b>'")).rejects.toThrow('TrustedHTML')
  const blocked = (code: string) =>
    page.evaluate(
      `new Promise((resolve) => { addEventListener('securitypolicyviolation', (event) => event.blockedURI.startsWith('http') && resolve(event.effectiveDirective)); ${code} })`,
    )
  expect(await blocked(`new Image().src = '${node.url}'`)).toBe('img-src')
  expect(await blocked(`fetch('${node.url}').catch(() => {})`)).toBe('connect-src')
})

test('the link works once, and another origin or Host can do nothing', async (context) => {
  const node = await createSandbox().start('node')
  const { url } = await node.must('console')
  const [page, late] = [await newPage(context), await newPage(context)]
  const { port } = new URL(url)

  // A name that has been rebound to loopback gets no page, and so cannot spend the link.
  expect((await late.goto(url.replace('127.0.0.1', 'rebound.test')))?.status()).toBe(403)
  await page.goto(url)
  await see(page, 'Identity')
  expect(page.url()).not.toContain('code=')
  await late.goto(url)
  await see(late, 'This link has been used')
  const token = await page.evaluate<string>('localStorage.session')

  const other = await listenOnLoopback(
    createServer((_request, response) => response.setHeader('content-type', 'text/html').end('<body>')),
  )
  context.onTestFinished(other.close)
  const stranger = await page.context().newPage()
  await stranger.goto(`http://127.0.0.1:${other.port}/`)
  const tried = await stranger.evaluate(`(async () => {
    const body = JSON.stringify({ who: 'anyone' })
    const ask = (init) => fetch('${node.apiUrl}/v1/blocks', { method: 'POST', body, ...init }).then(({ status }) => status, () => 'blocked')
    const frame = Object.assign(document.createElement('iframe'), { src: '${node.apiUrl}/console/' })
    await new Promise((resolve) => document.body.appendChild(frame).addEventListener('load', resolve))
    return [localStorage.length, await ask({ mode: 'no-cors', credentials: 'include' }), await ask({ headers: { authorization: 'Bearer ${token}' } })]
  })()`)
  expect(tried).toEqual([0, 0, 'blocked'])
  expect(await stranger.frames()[1]?.content()).not.toContain('console.js')
  await stranger.goto(`http://rebound.test:${port}/v1/status`)
  expect(
    await stranger.evaluate(
      `fetch('/v1/status', { headers: { authorization: 'Bearer ${token}' } }).then(({ status }) => status)`,
    ),
  ).toBe(403)
  expect((await node.client.blocks.list()).items).toEqual([])

  await press(page, 'Sign out')
  await see(page, 'Sign in from a terminal')
  expect(
    (await fetch(`${node.apiUrl}/v1/status`, { headers: { authorization: `Bearer ${token}` } })).status,
  ).toBe(401)

  await page.goto((await node.must('console')).url)
  await see(page, 'Identity')
  await node.kill()
  await see(page, 'Not answering')
  await node.start(['--api-port', port])
  await see(page, 'Sign in from a terminal')
})
