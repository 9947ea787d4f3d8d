import { useEffect, useState } from 'preact/hooks'

export interface Route {
  parts: string[]
  query: Record<string, string | undefined>
}

/** Every link in the console comes from here, so no text of a peer's can be a URL. */
export function hrefOf(parts: string[], query: Route['query'] = {}): string {
  const given = new URLSearchParams(
    Object.entries(query).filter((one): one is [string, string] => !!one[1]),
  ).toString()
  return `#/${parts.map((part) => encodeURIComponent(part.toWellFormed())).join('/')}${given && `?${given}`}`
}

export const go = (parts: string[], query?: Route['query']): void =>
  void (location.hash = hrefOf(parts, query))

function read(): Route {
  const [path = '', query] = location.hash.slice(2).split('?')
  try {
    return {
      parts: path.split('/').map(decodeURIComponent),
      query: Object.fromEntries(new URLSearchParams(query)),
    }
  } catch {
    return { parts: [''], query: {} }
  }
}

export function useRoute(): Route {
  const [route, setRoute] = useState(read)
  useEffect(() => {
    const update = (): void => setRoute(read())
    addEventListener('hashchange', update)
    return () => removeEventListener('hashchange', update)
  }, [])
  return route
}
