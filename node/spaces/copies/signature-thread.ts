// Runs beside the event loop, so that a follower checks one page's signatures while it stores the page before.
import { parentPort } from 'node:worker_threads'
import { holdAll } from './signature-batch.ts'

parentPort?.on('message', (batch: Uint8Array) => parentPort?.postMessage(holdAll(batch)))
