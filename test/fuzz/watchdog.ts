import { Worker } from 'node:worker_threads'

// On a thread of its own, since a loop that never ends lets no timer run on the main one.
const WATCH = `
const { parentPort, workerData: limitMs } = require('node:worker_threads')
let timer
parentPort.on('message', (what) => {
  clearTimeout(timer)
  timer = setTimeout(() => {
    require('node:fs').writeSync(1, 'FAULT in ' + what + ': it never ends\\n')
    process.kill(process.pid, 'SIGKILL')
  }, limitMs)
})`

/** Gives a function to call as each case begins. A case that outlasts the limit is named, and ends the process. */
export function startWatchdog(limitMs: number) {
  const thread = new Worker(WATCH, { eval: true, workerData: limitMs })
  thread.unref()
  return (what: string) => thread.postMessage(what)
}
