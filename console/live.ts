// Loading, and loading again when the node's events say that something has changed.
import { useEffect, useRef, useState } from 'preact/hooks'
import { send } from './api.ts'

const RECONNECT_MS = 1000
const LEAST_PAUSE_MS = 400
// A view that is dear to load is loaded less often, so a busy node spends at most a fifth of its time on it.
const PAUSE_PER_LOAD = 4
const EVERYTHING = '*'

const listeners = new Set<(type: string) => void>()
const tell = (type: string): void => listeners.forEach((listener) => listener(type))

/** For after a change that has no event. */
export const refresh = (): void => tell(EVERYTHING)

/** Follows events until the function that it gives is called. A hidden tab lets go, since a browser has six connections to a host. */
export function follow(onState: (isLive: boolean) => void): () => void {
  let reading = new AbortController()
  let hasMissed = false
  const read = async ({ signal }: AbortController): Promise<void> => {
    while (!signal.aborted) {
      try {
        const { body } = await send('/v1/events', { signal })
        onState(true)
        if (hasMissed) refresh()
        const reader = (body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream()).getReader()
        for (let rest = '', next = await reader.read(); !next.done; next = await reader.read()) {
          const lines = (rest + next.value).split('\n')
          rest = lines.pop() ?? ''
          new Set(lines.map((line) => /"type":"([^"]+)"/.exec(line)?.[1])).forEach(
            (type) => type && tell(type),
          )
        }
      } catch {
        // Whatever broke it, the cure is to connect again.
      }
      hasMissed = true
      if (!signal.aborted) onState(false)
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS))
    }
  }
  const begin = (): void => {
    reading.abort()
    hasMissed ||= document.hidden
    if (!document.hidden) void read((reading = new AbortController()))
  }
  document.addEventListener('visibilitychange', begin)
  begin()
  return () => {
    document.removeEventListener('visibilitychange', begin)
    reading.abort()
  }
}

export interface Loading<Value> {
  value?: Value
  error?: Error
  reload: () => void
}

export interface Freshness {
  /** The types of event after which it is loaded again. */
  on?: RegExp
  everyMs?: number
  /** It asks other nodes, so only `reload` loads it again. */
  isOnce?: boolean
}

export function useLoad<Value>(
  load: (signal: AbortSignal) => Promise<Value>,
  inputs: unknown[],
  { on, everyMs, isOnce }: Freshness = {},
): Loading<Value> {
  const key = JSON.stringify(inputs)
  const [state, setState] = useState<{ key?: string; value?: Value; error?: Error }>({})
  const reload = useRef(() => {})
  useEffect(() => {
    const gone = new AbortController()
    let [isBusy, isStale] = [false, false]
    const run = async (): Promise<void> => {
      isStale = true
      if (isBusy) return
      for (isBusy = true; isStale && !gone.signal.aborted; ) {
        isStale = false
        const startedMs = performance.now()
        const found = await load(gone.signal).then(
          (value) => ({ value }),
          (error: unknown) => ({ error: error as Error }),
        )
        if (!gone.signal.aborted) setState({ key, ...found })
        const pauseMs = isOnce
          ? 0
          : Math.max(LEAST_PAUSE_MS, PAUSE_PER_LOAD * (performance.now() - startedMs))
        await new Promise((resolve) => setTimeout(resolve, pauseMs))
      }
      isBusy = false
    }
    const listener = (type: string): void => {
      if (!isOnce && (type === EVERYTHING || on?.test(type))) void run()
    }
    reload.current = () => {
      setState({})
      void run()
    }
    const timer = everyMs && setInterval(() => void (document.hidden || run()), everyMs)
    listeners.add(listener)
    void run()
    return () => {
      gone.abort()
      clearInterval(timer)
      listeners.delete(listener)
    }
  }, [key])
  // What was loaded for other inputs must not stand under buttons that act on these.
  return { ...(state.key === key && state), reload: () => reload.current() }
}
