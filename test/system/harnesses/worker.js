// As workers.py.
import { existsSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { createClient, TaskFailure } from 'anp-node/client'

const stop = new AbortController()
process.once('SIGINT', () => stop.abort())

async function job(input, task) {
  if (input === 'refuse') throw new TaskFailure('not today')
  if (input === 'crash') throw new Error('the password is hunter2')
  if (input === 'nan') return Number.NaN
  if (input === 'block') while (!existsSync('go')) await sleep(50)
  if (input === 'forever')
    await sleep(1e9, 0, { signal: task.signal }).finally(() => writeFileSync('stopped', 'yes'))
  if (input !== 'talk') return input
  await task.progress('halfway')
  await task.attach('out.txt', String(await task.files[0].bytes()).toUpperCase())
  return task.ask('Which?')
}

await createClient().serve('job', job, { concurrency: 2, signal: stop.signal })
