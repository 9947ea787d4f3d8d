// One server for a whole run. Each store in it has a schema of its own.
import type { TestProject } from 'vitest/node'
import { anyPort, POSTGRES_BIN, Postgres } from './postgres.js'

declare module 'vitest' {
  interface ProvidedContext {
    postgres: string | undefined
  }
}

export default async function setUp(project: TestProject) {
  if (POSTGRES_BIN === undefined) return undefined
  const server = await new Postgres(await anyPort(), ['max_connections=400']).start()
  project.provide('postgres', server.url)
  return () => server.remove()
}
