import type { Browser, BrowserContextOptions, Page } from 'playwright-core'
import { afterAll, expect, type TestContext } from 'vitest'
import { launchChromium } from '../../support/chromium.js'
import type { Daemon } from '../../support/processes.ts'
import { onPath, requireThat } from '../support.ts'

let launching: Promise<Browser> | undefined
afterAll(async () => (await launching)?.close())

/** A page in a profile of its own. */
export async function newPage(context: TestContext, options: BrowserContextOptions = {}) {
  const path = onPath('chromium')
  requireThat(context, path !== undefined, 'chromium')
  const profile = await (await (launching ??= launchChromium(path))).newContext({
    viewport: { width: 1360, height: 860 },
    locale: 'en-GB',
    ...options,
  })
  context.onTestFinished(() => profile.close())
  profile.setDefaultTimeout(30_000)
  return profile.newPage()
}

/** Signed in by the command's link. The test fails if the page throws, breaks its policy, or asks anyone but its node. */
export async function openConsole(context: TestContext, node: Daemon, options?: BrowserContextOptions) {
  const page = await newPage(context, options)
  const faults: string[] = []
  page.on('pageerror', (error) => faults.push(String(error.stack)))
  page.on('dialog', (dialog) => faults.push(`a dialog: ${dialog.message()}`))
  page.on(
    'console',
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  )
  page.on('request', (request) => request.url().startsWith(`${node.apiUrl}/`) || faults.push(request.url()))
  context.onTestFinished(() => expect(faults).toEqual([]))
  await page.goto((await node.must('console')).url)
  await see(page, 'Identity')
  return page
}

export const see = (page: Page, text: string | RegExp) =>
  page.getByText(text).filter({ visible: true }).first().waitFor()
export const follow = (page: Page, name: string | RegExp) => page.getByRole('link', { name }).first().click()
export const press = (page: Page, name: string) =>
  page.getByRole('button', { name, exact: true }).first().click()

export async function pressAndConfirm(page: Page, name: string) {
  await press(page, name)
  await page.getByRole('dialog').getByRole('button', { name }).click()
}

/** Goes to a place in the console, and waits until all there has loaded. */
export async function visit(page: Page, hash: string) {
  await page.goto(`${page.url().split('#')[0]}${hash}`)
  for (let quiet = 0; quiet < 2; quiet = (await page.locator('.loading').count()) === 0 ? quiet + 1 : 0)
    await page.waitForTimeout(60)
}
