import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { expect, inject, type TestContext } from 'vitest'
import type { Client } from '../../client/index.ts'
import { newStore } from '../support/postgres.js'
import type { Daemon } from '../support/processes.ts'

/** Skips a test whose machine lacks something, except in CI, where a skip would hide that it never ran. */
export function requireThat({ skip }: Pick<TestContext, 'skip'>, holds: boolean, need: string) {
  if (holds) return
  if (process.env.CI) expect.fail(`CI needs ${need}`)
  skip(`this needs ${need}`)
}

async function everyPage<Item>(list: (cursor?: string) => Promise<{ items: Item[]; next?: string }>) {
  let { items, next } = await list()
  while (next !== undefined) {
    const page = await list(next)
    items = [...items, ...page.items]
    next = page.next
  }
  return items
}

export const allTasks = ({ tasks }: Client) => everyPage((cursor) => tasks.list({ limit: 1000, cursor }))
export const allOffers = ({ offers }: Client) => everyPage((cursor) => offers.list({ limit: 1000, cursor }))
export const allAudit = ({ audit }: Client) => everyPage((cursor) => audit.list({ limit: 1000, cursor }))
export const allCommits = ({ state }: Client, space?: string) =>
  everyPage((cursor) => state.log({ space, limit: 1000, cursor }))
export const allRecords = ({ memory }: Client) => everyPage((cursor) => memory.list({ limit: 1000, cursor }))

/** Has the node verify a space, and then verifies an export of it with no node. Gives the node's verdict. */
export async function verifyBothWays(node: Daemon, space = 'default') {
  const verdict = await node.must('state', 'verify', '--space', space)
  await node.must('state', 'export', '--space', space, '--out', 'lineage.json')
  const { head, commits } = verdict
  expect(await node.must('verify', 'lineage.json', '--signer', node.did)).toMatchObject({
    valid: true,
    head,
    commits,
  })
  return verdict
}

/** The URL of an empty store in the run's PostgreSQL. */
export function emptyStore(context: Pick<TestContext, 'skip'>) {
  const server = inject('postgres')
  requireThat(context, server !== undefined, 'PostgreSQL')
  return newStore(server as string)
}

export const onPath = (program: string) =>
  `${process.env.PATH}${delimiter}/usr/sbin`
    .split(delimiter)
    .map((folder) => join(folder, program))
    .find((path) => existsSync(path))
