import { setTimeout as sleep } from 'node:timers/promises'
import { ApiError, type Connection, open } from './http.ts'

export interface NodeEvent {
  /** Pass the last one that you handled as `after`, to go on from there. */
  id: string
  at: string
  type: string
  [fact: string]: unknown
}

export interface EventOptions {
  /** Without it, events begin from now. `"0"` is the oldest that is kept. */
  after?: string | undefined
  signal?: AbortSignal | undefined
}

const RECONNECT_MS = 500

/** Every event, once and in order. It reconnects by itself, across restarts of the node too. */
export async function* readEvents(
  connect: () => Connection,
  { after, signal }: EventOptions = {},
): AsyncGenerator<NodeEvent> {
  let connected = false
  while (!signal?.aborted) {
    try {
      const headers: Record<string, string> = after === undefined ? {} : { 'last-event-id': after }
      const response = await open(connect(), { method: 'GET', path: '/v1/events', headers, signal })
      connected = true
      let pending = ''
      for await (const chunk of response.setEncoding('utf8')) {
        const frames = (pending + (chunk as string)).split('\n\n')
        pending = frames.pop() ?? ''
        for (const frame of frames) {
          const [id, data] = ['id: ', 'data: '].map((field) =>
            frame
              .split('\n')
              .find((line) => line.startsWith(field))
              ?.slice(field.length),
          )
          after = id ?? after
          if (data !== undefined) yield JSON.parse(data) as NodeEvent
        }
      }
    } catch (error) {
      if (signal?.aborted) return
      const isRefusal = error instanceof ApiError && !['node_unreachable', 'unavailable'].includes(error.code)
      if (isRefusal || !connected) throw error
    }
    await sleep(RECONNECT_MS, undefined, { signal }).catch(() => {})
  }
}
