// What a real server seldom does. test/system/operations/migrate.test.ts has the real one.
import { createServer, type RequestListener } from 'node:http'
import { expect, onTestFinished, test } from 'vitest'
import type { Home } from '../../config/home.ts'
import { SettingsSchema } from '../../config/settings.ts'
import { Refusal } from '../../did/refusal.ts'
import { openBucket } from '../../node/core/buckets/place.ts'
import { S3Bucket } from '../../node/core/buckets/s3.ts'
import { MemoryStore } from '../support/memory-store.ts'
import { listenOnLoopback } from '../support/processes.ts'

async function bucketOf(handle: RequestListener) {
  const { port, close } = await listenOnLoopback(createServer(handle))
  onTestFinished(close)
  const settings = { url: `http://127.0.0.1:${port}/bucket`, keyId: 'id', secret: 'secret', region: 'here' }
  return new S3Bucket(settings, undefined)
}

async function listed(pages: Record<string, string>) {
  const bucket = await bucketOf(({ url = '' }, response) =>
    response.end(pages[new URL(url, 'http://localhost').searchParams.get('continuation-token') ?? '']),
  )
  const all = []
  for await (const kept of bucket.list('pieces/')) all.push(kept)
  return all
}

const more = (token: string) =>
  `<IsTruncated>true</IsTruncated><NextContinuationToken>${token}</NextContinuationToken>`

test('a listing goes on past an empty page', async () => {
  const last = '<Contents><Key>pieces/ab</Key><Size>2</Size></Contents><IsTruncated>false</IsTruncated>'

  expect(await listed({ '': more('a+&amp;&#34;='), 'a+&"=': last })).toEqual([{ name: 'pieces/ab', size: 2 }])
})

test('a listing that never moves on is refused', async () => {
  await expect(listed({ '': more('a'), a: more('a') })).rejects.toMatchObject({ code: 'unavailable' })
})

test("a source's refusal is not laid on the bucket", async () => {
  const bucket = await bucketOf((request) => request.resume())
  async function* damaged() {
    yield Buffer.from('a')
    throw new Refusal('invalid_input', 'the backup is damaged')
  }

  await expect(bucket.put('pieces/ab', 2, damaged())).rejects.toMatchObject({ code: 'invalid_input' })
})

test.for([
  ['limits.artifact', (size: string) => ({ limits: { artifact: size } })],
  ['attachments.size', (size: string) => ({ attachments: { size } })],
] as const)('with a bucket, %s may be 5 GiB and not a byte more', async ([name, set]) => {
  const blobs = { url: 'http://127.0.0.1:1/bucket', keyId: 'id', secret: 'secret' }
  // Opening it dials nothing, and reads nothing of the home or the store.
  const open = (size: number) =>
    openBucket({} as Home, SettingsSchema.parse({ blobs, ...set(String(size)) }), new MemoryStore(new Map()))

  expect(await open(5 * 2 ** 30)).toBeInstanceOf(S3Bucket)
  await expect(open(5 * 2 ** 30 + 1)).rejects.toMatchObject({
    code: 'invalid_setting',
    message: expect.stringContaining('5GiB'),
    hint: expect.stringContaining(name),
  })
})
