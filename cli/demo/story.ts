import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import type { Task } from '../../client/delegate.ts'
import { readTextFile } from '../../config/text-file.ts'
import type { Verdict } from '../../protocol/evidence.ts'
import type { Context } from '../context.ts'
import type { Problem } from '../errors.ts'
import { printable, printJson } from '../print.ts'
import { lend } from './lend.ts'
import { type Daemon, expectThat, type Scene, Stage } from './stage.ts'
import { vouch } from './vouch.ts'

const README = fileURLToPath(new URL('../../../README.md', import.meta.url))
const PRICE = '0.05 USD'
const QUERY = 'count words'
const PATIENCE = '30s'

// The first attempt leaves a mark and dawdles, so that the kill is sure to fall in mid-task.
const OFFER = {
  name: 'count',
  description: 'Counts the words of a text',
  price: PRICE,
  attempts: 2,
  command: 'if [ "$ANP_TASK_ATTEMPT" = 1 ]; then : > running; sleep 60; fi; wc -w',
}

export async function runDemo({ json }: Context, file: string | undefined): Promise<void> {
  const text = readTextFile(file ?? README)
  const stage = new Stage()
  const steps: { title: string; details: string[] }[] = []
  const step: Scene['step'] = (title, ...details) => {
    const lines = [`${steps.push({ title, details })}. ${title}`, ...details.map((detail) => `   ${detail}`)]
    ;(json ? process.stderr : process.stdout).write(`${lines.map(printable).join('\n')}\n`)
  }
  for (const signal of ['SIGINT', 'SIGTERM'])
    process.once(signal, () => void stage.clear().finally(() => process.exit(130)))
  try {
    const startedAt = performance.now()
    const scene = { stage, step }
    const { requester, worker, directory } = await meet(scene)
    const { task, revived } = await survive(scene, requester, worker, text, file ?? 'README.md')
    const verdict = await prove(scene, requester, task)
    await vouch(scene, directory, requester, revived)
    await lend(scene, requester, revived)
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(1)
    if (json) printJson({ ok: true, steps, task, verification: verdict })
    else
      process.stdout.write(`\nDone in ${seconds} s. "anp-node --help" shows how to run your own two nodes.\n`)
  } finally {
    await stage.clear()
  }
}

async function meet({ stage, step }: Scene): Promise<Record<'requester' | 'worker' | 'directory', Daemon>> {
  const [requester, worker, directory] = await Promise.all([
    stage.start('requester'),
    stage.start('worker'),
    stage.start('directory', '--directory', 'anyone'),
  ])
  step(
    'Three daemons start, each with its own keys and DID',
    `requester  ${requester.did}`,
    `worker     ${worker.did}`,
    `directory  ${directory.did}`,
  )

  const { command, ...rest } = OFFER
  const offer = { ...rest, handler: { type: 'exec', command, cwd: stage.folder } } as const
  await worker.client.offers.add(offer)
  await worker.client.directory.join({ peer: directory.did })
  await requester.client.directory.join({ peer: directory.did, searchOnly: true })
  const [found] = (await requester.client.agents.find({ query: QUERY, maxPrice: PRICE })).items
  expectThat(found?.did === worker.did && found.signed, 'the directory leads to the worker')
  const peer = found.did
  step(
    `Discovery: the requester asks the directory who can "${QUERY}" for at most ${PRICE}`,
    `${found.capability}: ${found.description}, for ${found.price}`,
    `the listing is signed by ${peer}, as the requester checked for itself`,
  )

  const refusal = await requester.client
    .delegate(peer, OFFER.name, 'hello', { maxPrice: PRICE })
    .catch((error: Problem) => error)
  expectThat('code' in refusal && refusal.code === 'forbidden', 'a stranger is refused')
  step('A stranger is refused, since no rule admits it yet', `${refusal.code}: ${refusal.message}`)

  await worker.client.offers.add({ ...offer, allow: [requester.did] })
  const { terms } = await requester.client.peers.terms({ peer, capability: OFFER.name })
  step(
    "The worker's operator admits it, and the worker signs terms",
    `price ${terms.price as string}, deadline ${terms.deadline as string}, valid until ${terms.validUntil as string}`,
  )
  return { requester, worker, directory }
}

async function survive(
  { stage, step }: Scene,
  requester: Daemon,
  worker: Daemon,
  text: string,
  name: string,
): Promise<{ task: Task; revived: Daemon }> {
  const { id, choice } = await requester.client.hire(QUERY, text, {
    maxPrice: PRICE,
    detach: true,
  })
  const until = performance.now() + 30_000
  while (!existsSync(join(stage.folder, 'running')) && performance.now() < until) await sleep(20)
  const running = await worker.client.tasks.get({ id })
  expectThat(running.state === 'working', 'the worker starts the task')
  step(
    `A task for the best that is found: count the words of ${name} (${Buffer.byteLength(text)} bytes)`,
    `picked as ${choice?.why}`,
    `${id} is ${running.state}, attempt ${running.attempt}`,
  )

  await worker.kill()
  step('kill -9 of the worker, in mid-task', `process ${worker.pid} is dead, and its command with it`)

  const revived = await stage.start('worker')
  const task = await requester.client.tasks.get({ id, wait: PATIENCE })
  expectThat(task.state === 'completed' && task.attempt === 2, 'the task completes on its second attempt')
  step(
    `Recovery: the worker starts again as process ${revived.pid}, and repeats the task, as its offer allows`,
    task.timeline.map(({ state }) => state).join(' > '),
    `output: ${(task.output as string).trim()} words`,
  )
  return { task, revived }
}

async function prove({ stage, step }: Scene, requester: Daemon, { id, peer }: Task): Promise<Verdict> {
  const evidence = await requester.client.tasks.export({ id })
  const check = (name: string, content: object): Promise<Verdict> => {
    writeFileSync(join(stage.folder, name), JSON.stringify(content))
    return stage.run<Verdict>('verify', name, '--signer', peer)
  }
  const [verdict, forged] = await Promise.all([
    check('evidence.json', evidence),
    check('forged.json', { ...evidence, output: 'none' }),
  ])
  expectThat(verdict.valid && !forged.valid, 'the evidence verifies, and a changed copy does not')
  step(
    'The receipt is verified offline, from the exported evidence alone',
    `valid: ${verdict.signers.map(({ role, anchor }) => `${role} ${anchor}`).join(', ')}`,
    `with the output changed, not valid: ${forged.error?.message}`,
  )
  return verdict
}
