import { createHash } from 'node:crypto'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const SAMPLES = fileURLToPath(new URL('../../../shared/samples/locomo', import.meta.url))

const conversations = (existsSync(SAMPLES) ? readdirSync(SAMPLES) : [])
  .filter((name) => name.endsWith('.json'))
  .map((name) => JSON.parse(readFileSync(join(SAMPLES, name), 'utf8')))
const turns = conversations.flatMap((one) => one.turns)

export const questions = conversations.flatMap((one) => one.questions.map(({ question }) => question))

/** The turns repeat, so each record gets a made-up word: a real vocabulary keeps growing too. */
export function recordAt(number) {
  const hash = createHash('sha256').update(String(number)).digest()
  const word = String.fromCharCode(...hash.subarray(16, 24).map((byte) => 97 + (byte % 26)))
  return {
    key: `memory/${hash.toString('hex', 0, 16)}`,
    body: `${turns[number % turns.length].text} ${word}`,
    scope: { session: `s${Math.floor(number / 20)}` },
  }
}

/** Asks the questions one after another. */
export async function timeQuestions(asked, search) {
  const startedAt = performance.now()
  let hits = 0
  for (const question of asked) hits += (await search(question)).length
  return { ms: performance.now() - startedAt, hits }
}
