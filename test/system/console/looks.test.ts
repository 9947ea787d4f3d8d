// With TEST_SCREENSHOTS set to a folder, it saves a picture of every page there.
import { join } from 'node:path'
import axe from 'axe-core'
import type { Page } from 'playwright-core'
import { expect, test } from 'vitest'
import { createSandbox } from '../../support/processes.ts'
import { openConsole, press, see, visit } from './browser.ts'
import { setScene } from './scene.ts'

const LOOKS = [
  ['wide', 1360, 'light'],
  ['narrow', 390, 'dark'],
] as const

async function inspect(page: Page, name: string) {
  if (process.env.TEST_SCREENSHOTS)
    await page.screenshot({ path: join(process.env.TEST_SCREENSHOTS, `${name}.png`), fullPage: true })
  const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ resultTypes: ['violations'] })")
  const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${name}: ${id}: ${html}`))
  const isTooWide = await page.evaluate('document.documentElement.scrollWidth > innerWidth')
  const alerts = await page.getByRole('alert').allTextContents()
  return [
    ...found,
    ...alerts.map((text) => `${name}: ${text}`),
    ...(isTooWide ? [`${name} scrolls sideways`] : []),
  ]
}

test('no page has a finding of axe, wide and light or narrow and dark, and the theme can be chosen', async (context) => {
  const sandbox = createSandbox()
  const [{ node, places }, empty] = await Promise.all([setScene(sandbox), sandbox.start('empty')])
  const findings: string[] = []
  const blank = await openConsole(context, empty)
  await see(blank, 'Next step: meet another node')
  await blank.evaluate(axe.source)
  for (const name of ['overview', 'tasks', 'inbox', 'memory'] as const) {
    await visit(blank, places[name].split('?')[0] as string)
    findings.push(...(await inspect(blank, `empty-${name}`)))
  }

  const page = await openConsole(context, node)
  await page.evaluate(axe.source)
  for (const [name, place] of Object.entries(places)) {
    await visit(page, place)
    for (const [look, width, colorScheme] of LOOKS) {
      await Promise.all([page.setViewportSize({ width, height: 860 }), page.emulateMedia({ colorScheme })])
      findings.push(...(await inspect(page, `${name}-${look}`)))
    }
  }
  await visit(page, places.access)
  await press(page, 'Revoke')
  findings.push(...(await inspect(page, 'dialog-narrow')))
  await page.keyboard.press('Escape')
  expect(findings).toEqual([])

  const background = () => page.evaluate('getComputedStyle(document.documentElement).backgroundColor')
  expect(await background()).toBe('rgb(15, 18, 24)')
  await page.getByLabel('Theme').selectOption('light')
  await page.reload()
  await see(page, 'Who can read it')
  expect(await background()).toBe('rgb(245, 246, 248)')
})
