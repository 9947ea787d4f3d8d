import { createHash } from 'node:crypto'
import { existsSync, readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { vi } from 'vitest'
import type { Principal } from '../../node/core/api/operation.ts'
import { OPERATOR } from '../../node/core/api/tokens.ts'
import { Gate } from '../../node/core/gate/gate.ts'
import type { Spaces } from '../../node/spaces/index.ts'
import type { TestNetwork, TestNode } from '../support/network.ts'

export const KIB = 1024
export const MIB = 1024 * KIB

export const digestOf = (bytes: Uint8Array) =>
  `sha-256:${createHash('sha256').update(bytes).digest('base64url')}`

/** Bytes in which no screen finds a secret, and of which no two stretches are alike. */
export function bytesOf(size: number, seed = 0) {
  const bytes = Buffer.alloc(size, 0x80 + seed)
  for (let at = 0; at + 4 <= size; at += 64) bytes.writeUInt32LE(at, at)
  return bytes
}

/** Call it before a node starts. What it returns gives the parts of the process that runs now. */
export function openUp() {
  const { mock } = vi.spyOn(Gate.prototype, 'add')
  return ({ home }: TestNode) =>
    mock.calls.findLast(
      ([{ name }, service]) =>
        name === 'anpnode.space.artifact' && (service as Spaces).core.home.path === home,
    )?.[1] as Spaces
}

/** The files under a node's blobs. */
export function filesOn({ home }: { home: string }) {
  const blobs = join(home, 'blobs')
  const paths = existsSync(blobs) ? readdirSync(blobs, { recursive: true, encoding: 'utf8' }) : []
  return paths
    .map((path) => join(blobs, path))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
}

export const bytesCarried = (net: TestNetwork) => net.trips().reduce((sum, { bytes = 0 }) => sum + bytes, 0)

/** The routes that take and give bytes, which a node that does not listen has no other way to. */
export function byteRoutes(net: TestNetwork, { core }: Spaces) {
  const routeOf = (name: string) => core.api.byteRoutes.get(name) as any
  return {
    upload: (bytes: Uint8Array, input: object): Promise<{ digest: string; size: number }> =>
      net.clock.run(routeOf('artifacts.upload').receive(input, OPERATOR, { chunks: Readable.from([bytes]) })),
    download: (input: object, by: Principal = OPERATOR): Promise<string> =>
      net.clock.run(
        routeOf('artifacts.download')
          .send(input, by)
          .then(async ({ chunks }: any) => digestOf(await buffer(chunks))),
      ),
  }
}
