// Given to --import, this starts the built node with one fault: BREAK is the JSON of [file under dist, text, replacement].
import { register } from 'node:module'
import { isMainThread } from 'node:worker_threads'

const [file, text, replacement] = JSON.parse(process.env.BREAK)

if (isMainThread) register(import.meta.url)

export async function load(url, context, next) {
  const loaded = await next(url, context)
  if (url.endsWith('/dist/cli/main.js')) return { ...loaded, source: "import './program.js'" }
  if (!url.endsWith(`/dist/${file}`)) return loaded
  const source = String(loaded.source)
  if (!source.includes(text)) throw new Error(`${file} no longer holds ${text}`)
  return { ...loaded, source: source.replace(text, () => replacement) }
}
