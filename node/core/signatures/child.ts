// Runs beside the event loop, which meanwhile reads what comes next and stores what came before.
import { parentPort } from 'node:worker_threads'
import { holdAll } from './batch.ts'

parentPort?.on('message', (batch: ArrayBuffer) => parentPort?.postMessage(holdAll(Buffer.from(batch))))
