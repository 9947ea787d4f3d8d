import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { onTestFinished, type TestContext } from 'vitest'
import { ROOT } from '../../support/processes.ts'
import { requireThat } from '../support.ts'

const TOOLS = process.env.TEST_EMBEDDINGS ?? join(ROOT, '.ci/tools/embeddings')
const PYTHON = join(TOOLS, 'bin/python')
const MODEL = join(TOOLS, 'all-MiniLM-L6-v2')

/** The real model behind an endpoint on loopback, until the test ends. */
export async function startModel(context: TestContext, port = '0') {
  const isInstalled = existsSync(PYTHON) && existsSync(join(MODEL, 'onnx/model.onnx'))
  requireThat(context, isInstalled, 'all-MiniLM-L6-v2, which ".ci/run tools" installs')
  const server = join(ROOT, 'test/system/embeddings/server.py')
  const child = spawn(PYTHON, [server, MODEL, port], { stdio: ['ignore', 'pipe', 'inherit'] })
  const ended = once(child, 'exit')
  const stop = async () => {
    child.kill()
    await ended
  }
  onTestFinished(stop)
  const [line] = await Promise.race([
    once(child.stdout, 'data'),
    ended.then(() => Promise.reject(new Error('the embeddings server did not start; see its output above'))),
  ])
  const bound = String(line).trim()
  const env = {
    ANP_NODE_EMBEDDINGS_URL: `http://127.0.0.1:${bound}/v1`,
    ANP_NODE_EMBEDDINGS_MODEL: 'all-MiniLM-L6-v2',
  }
  return { env, port: bound, stop }
}
