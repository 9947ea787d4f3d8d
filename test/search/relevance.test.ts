import { expect, test } from 'vitest'
import { openSpace } from './fixtures.ts'

async function found(query: string, texts: string[]) {
  const { put, find } = await openSpace()
  for (const [at, text] of texts.entries()) await put(`n${at}`, text)
  return (await find(query)).hits.map(({ record }) => record.content?.body)
}

test.each([
  ['university', 'She studied at the university', 'Universe is expanding'],
  ['organ', 'He plays the organ on Sundays', 'Our organization grew'],
  ['US', 'Last year they moved to the US', "Don't use tabs"],
  ['e-mail', 'Send an email', 'Fetch the mail'],
  ['maxRetryCount', 'Set max_retry_count to three', 'Count each retry, max three'],
  ['京都', '京都で抹茶を飲みました', '東京都に住んでいます'],
  ['和服', '她昨天买了一件和服', '产品和服务'],
])('%s ranks "%s" above "%s"', async (query, better, worse) => {
  expect(await found(query, [worse, better])).toEqual([better, worse])
})

test.each([
  ['use', ['using'], ['us']],
  ['one', ['ones'], ['on']],
  ['added', ['add'], ['ad']],
  ['going', ['go'], []],
  ['days', ['day'], []],
  ['C++', ['Written in C++17'], ['Written in C#', 'Take vitamin C']],
  ['c#', ['Written in C#.'], ['Written in C++', 'Take vitamin C']],
  ['15', [], ['1.5', '1-5']],
  ['user profile', ['getUserProfile'], []],
  ['who is Will', ['Will is my brother', 'Ask Will'], ['It is late', 'The whole island', 'A wall']],
  ['who is the', [], ['This is the end']],
  ['to be', ['To be or not'], ['Go to bed']],
  ['is', ['It is late'], []],
])('%s finds %j and not %j', async (query, hits, others) => {
  expect(await found(query, [...others, ...hits])).toEqual(hits)
})

test.each([
  ['wifi', 'Wi-Fi'],
  ['email', 'e-mail'],
  ['todo', 'to-do'],
  ['nodejs', 'Node.js'],
  ['1500', '$1,500'],
  ['4155550132', '415-555-0132'],
  ['4155550132', '(415) 555-0132'],
  ['maxRetryCount', 'max_retry_count'],
])('%s and %s find each other', async (one, other) => {
  expect([await found(one, [other]), await found(other, [one])]).toEqual([[other], [one]])
})
