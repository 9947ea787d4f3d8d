// One server for a whole run. Each store in it has a schema of its own.
import { createServer } from 'node:net'
import type { TestProject } from 'vitest/node'
import { POSTGRES_BIN, Postgres } from './postgres.ts'

declare module 'vitest' {
  interface ProvidedContext {
    postgres: string | undefined
  }
}

export default async function setUp(project: TestProject) {
  if (POSTGRES_BIN === undefined) return undefined
  const probe = createServer()
  await new Promise<void>((resolve) => probe.listen(0, '127.0.0.1', resolve))
  const { port } = probe.address() as { port: number }
  await new Promise((resolve) => probe.close(resolve))
  const server = await new Postgres(port, ['max_connections=400']).start()
  project.provide('postgres', server.url)
  return () => server.remove()
}
