import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, type TestContext, test } from 'vitest'
import { createSandbox, ROOT, until } from '../support/processes.ts'
import { startModel } from './embeddings/model.ts'
import { requireThat } from './support.ts'

const SAMPLES = join(ROOT, '../shared/samples/locomo')
const TURNS_PER_PROPOSAL = 100

interface Conversation {
  turns: { id: string; text: string }[]
  questions: { question: string; evidence: string[] }[]
}

/** The share of a question's evidence in the first ten results, averaged over all questions. */
async function measure(context: TestContext, ranking: 'text' | 'hybrid') {
  requireThat(context, existsSync(SAMPLES), `the LoCoMo samples at ${SAMPLES}`)
  const env = ranking === 'hybrid' ? (await startModel(context)).env : {}
  const { client } = await createSandbox().start('node', [], env)
  const shares: number[] = []
  for (const space of readdirSync(SAMPLES).filter((name) => name.endsWith('.json'))) {
    const { turns, questions }: Conversation = JSON.parse(readFileSync(join(SAMPLES, space), 'utf8'))
    const puts = turns.map(({ id, text }) => ({ op: 'put' as const, key: `memory/${id}`, body: text }))
    while (puts.length > 0) {
      const outcome = await client.state.propose({ space, operations: puts.splice(0, TURNS_PER_PROPOSAL) })
      expect(outcome.disposition).toBe('commit')
    }
    const search = (query: string) => client.memory.search({ space, query, limit: 10 })
    await until(async () => (await search('ready')).degraded === undefined, 'the vectors', 300_000)
    for (const { question, evidence } of questions) {
      const { items, ...how } = await search(question)
      expect(how).toEqual({ ranking })
      const found = evidence.filter((id) => items.some(({ key }) => key === `memory/${id}`))
      shares.push(found.length / evidence.length)
    }
  }
  expect(shares).toHaveLength(780)
  const recall = shares.reduce((sum, share) => sum + share) / shares.length
  console.log(`recall@10, ${ranking}: ${recall.toFixed(3)}`)
  return recall
}

test('recall@10 on LoCoMo is at least 0.56 by text alone', async (context) => {
  expect(await measure(context, 'text')).toBeGreaterThanOrEqual(0.56)
})

test('recall@10 on LoCoMo is at least 0.62 with all-MiniLM-L6-v2', async (context) => {
  expect(await measure(context, 'hybrid')).toBeGreaterThanOrEqual(0.62)
})
