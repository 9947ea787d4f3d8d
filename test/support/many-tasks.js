import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { openLevelStore } from '../../dist/node/core/store/level.js'
import { pages } from '../../dist/node/core/store/store.js'
import { systemRandom, timeOrderedId } from '../../dist/node/core/world.js'

const PER_COMMIT = 500
// Its input, and the digests, nonces and signatures that no other task has. A copy would compress to nothing.
const UNIQUE = /[\w+/-]{400,}|(?<=sha-256[:=]+|sig1=:|"proofValue":")[\w+/-]{43,}/g

/** Stores all that a stopped node keeps of one finished task again, under new ids, as if that many had followed it. */
export async function copyTask(home, id, count) {
  const store = await openLevelStore(join(home, 'store'))
  const all = []
  for await (const page of pages(store, { prefix: '' })) all.push(...page)
  const own = all.filter((entry) => entry.join().includes(id))
  const result = own.find(([key]) => key.startsWith('result/'))?.[0]
  const model = [...own, ...all.filter(([key]) => key.startsWith('expiry/') && key.endsWith(result))]
  const { createdAt } = JSON.parse(own.find(([key]) => key.startsWith('task/'))[1])
  const pieces = model.map(([key, text]) => [
    key,
    text.split(UNIQUE),
    key.startsWith('task-part/') && text.match(UNIQUE),
    text,
  ])
  for (let made = 0; made < count; made += PER_COMMIT) {
    const [put, append] = [[], []]
    for (let at = made; at < Math.min(count, made + PER_COMMIT); at++) {
      const [newId, noise] = [
        timeOrderedId(systemRandom, createdAt + 1 + at),
        randomBytes(1500).toString('base64url'),
      ]
      for (const [key, parts, unique, whole] of pieces) {
        const text = unique
          ? parts
              .map(
                (part, index) => part + noise.slice(100 * index, 100 * index + (unique[index]?.length ?? 0)),
              )
              .join('')
          : whole
        const entry = [
          key.replace(id, newId).replace(result, `result/${noise.slice(-43)}`),
          text.replaceAll(id, newId),
        ]
        if (key.startsWith('log/')) append.push([key.split('/')[1], entry[1]])
        else put.push(entry)
      }
    }
    await store.commit({ put, append })
  }
  await store.close()
}
