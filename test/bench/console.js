// The time from a click until a page has its data, in Chromium.
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { createNode } from '../../dist/node/index.js'
import { launchChromium } from '../support/chromium.js'
import { copyTask } from '../support/many-tasks.js'
import { mapValues, median, twoPlaces } from './figures.js'

const FEW = 100

const open = (home) =>
  createNode({ home, passphrase: 'bench', env: {}, log() {}, settings: { port: 0, api: { port: 0 } } })

async function nodeWith(count, folder, worker) {
  const home = join(folder, `console-${count}`)
  const first = await open(home)
  const { id } = await first.delegate(worker.did, 'echo', 'x'.repeat(600))
  await first.close()
  await copyTask(home, id, count)
  return { node: await open(home), id }
}

const timeOf = (page, hash, selector) =>
  page.evaluate(
    async ([hash, selector]) => {
      const frame = () => new Promise(requestAnimationFrame)
      location.hash = '#/directory'
      while (document.querySelector('h1').textContent !== 'Directory') await frame()
      const start = performance.now()
      location.hash = hash
      do await frame()
      while (!document.querySelector(selector))
      return performance.now() - start
    },
    [hash, selector],
  )

export async function benchConsole(folder, flags) {
  const browser = await launchChromium(execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim())
  const worker = await open(join(folder, 'console-worker'))
  await worker.offer('echo', ({ input }) => input, { allow: ['anyone'] })
  const sides = []
  try {
    for (const tasks of [FEW, Number(flags.records)]) {
      const side = { tasks, ...(await nodeWith(tasks, folder, worker)), page: await browser.newPage() }
      sides.push({ ...side, times: { list: [], task: [], overview: [] } })
      await side.page.goto((await side.node.api.console.link()).url)
      await side.page.getByText('Identity').waitFor()
    }
    for (let round = 0; round < 3 * flags.rounds; round++)
      for (const { page, id, times } of sides) {
        times.list.push(await timeOf(page, '#/tasks', 'tbody tr:nth-child(50)'))
        times.task.push(await timeOf(page, `#/tasks/${id}`, '.timeline .badge.good'))
        times.overview.push(await timeOf(page, '#/', '.map'))
      }
  } finally {
    await Promise.all([browser.close(), worker.close(), ...sides.map(({ node }) => node.close())])
  }
  const [few, many] = sides.map(({ times }) => mapValues(times, (all) => Math.round(median(all))))
  return {
    ratios: { consoleGrowth: twoPlaces(Math.max(...Object.keys(few).map((page) => many[page] / few[page]))) },
    consoleMs: [few, many].map((times, at) => ({ tasks: sides[at].tasks, ...times })),
  }
}
