import type { Context } from './context.ts'

export async function callCrawl({ sandbox, worker, call }: Context) {
  const directory = await sandbox.start('crawler', ['--directory', 'anyone'])
  await call(directory, 'directory.crawl', '', { domain: worker.url }, '?wait=30s')
  await call(directory, 'directory.crawls')
  await call(directory, 'directory.uncrawl', '', { domain: worker.url })
  await directory.kill()
}
