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
    const { requester, worker } = await meet(scene)
    const { task, revived } = await survive(scene, requester, worker, text, file ?? 'README.md')
    const [verdict, issuer] = await Promise.all([prove(scene, requester, task), stage.start('issuer')])
    await vouch(scene, issuer, requester, revived)
    await lend(scene, requester, revived)
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(1)
    if (json) printJson({ ok: true, steps, task, verification: verdict })
    else
      process.stdout.write(`\nDone in ${seconds} s. "anp-node --help" shows how to run your own two nodes.\n`)
  } finally {
    await stage.clear()
  }
}

async function meet({ stage, step }: Scene): Promise<{ requester: Daemon; worker: Daemon }> {
  const [requester, worker] = await Promise.all([stage.start('requester'), stage.start('worker')])
  step(
    'Two daemons start, each with its own keys and DID',
    `requester  ${requester.did}`,
    `worker     ${worker.did}`,
  )

  const { command, ...rest } = OFFER
  const offer = { ...rest, handler: { type: 'exec', command, cwd: stage.folder } } as const
  await worker.client.offers.add(offer)
  const peer = worker.url as string
  const { capabilities } = await requester.client.peers.show({ peer })
  step(
    `Discovery: the requester reads the signed description at ${peer}`,
    ...capabilities.map(({ id, description, price }) => `${id}: ${description}, for ${price}`),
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
  return { requester, worker }
}

async function survive(
  { stage, step }: Scene,
  requester: Daemon,
  worker: Daemon,
  text: string,
  name: string,
): Promise<{ task: Task; revived: Daemon }> {
  const { id } = await requester.client.delegate(worker.did, OFFER.name, text, {
    maxPrice: PRICE,
    detach: true,
  })
  const until = performance.now() + 30_000
  while (!existsSync(join(stage.folder, 'running')) && performance.now() < until) await sleep(20)
  const running = await worker.client.tasks.get({ id })
  expectThat(running.state === 'working', 'the worker starts the task')
  step(
    `A task: count the words of ${name} (${Buffer.byteLength(text)} bytes)`,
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
