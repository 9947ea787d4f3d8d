import { expect, test } from 'vitest'
import { createSandbox } from '../support/processes.ts'
import { PYTHONS, startOpenAnp } from './python/sdk.ts'

test("a directory crawls the Python SDK's OpenANP agents, and they are found as unsigned", async ({
  skip,
}) => {
  skip(PYTHONS.length === 0 && !process.env.CI, 'set TEST_PYTHONS to interpreters that have the anp package')
  expect(PYTHONS).not.toEqual([])
  const directory = await createSandbox().start('directory', ['--directory', 'anyone'])
  const find = (query: string) => directory.run(['find', query, '--directory', directory.url])
  for (const python of PYTHONS) {
    const [listing, bare] = await Promise.all([startOpenAnp(python, ['--list']), startOpenAnp(python)])
    expect(await directory.must('directory', 'crawl', `localhost:${listing.port}`)).toMatchObject({
      state: 'current',
      agents: 2,
      skipped: 0,
    })
    // `book` has a document of its own, and `translate` is in its agent's.
    expect((await find('reserve')).stdout).toContain(
      `UNSIGNED, only a directory's word  book\n  did         did:wba:localhost%3A${listing.port}:hotel\n`,
    )
    expect((await find('Mandarin')).stdout).toContain(`crawled at  ${listing.url}/linguist/ad.json`)
    await directory.must('directory', 'uncrawl', listing.url)

    const refused = await directory.run(['directory', 'crawl', bare.url])
    expect([refused.status, refused.stderr]).toEqual([1, expect.stringContaining('URL of its ad.json')])
    await directory.must('directory', 'crawl', `${bare.url}/hotel/ad.json`)
    expect((await find('vacant rooms')).stdout).toContain('search_rooms')
    expect((await find('Mandarin')).stdout).toBe('Nothing was found.\n')
    await directory.must('directory', 'uncrawl', `${bare.url}/hotel/ad.json`)
  }
})
