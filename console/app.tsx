import type { VNode } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import { api, everyPage, signOut } from './api.ts'
import { follow, useLoad } from './live.ts'
import { Audit } from './pages/audit.tsx'
import { Credentials } from './pages/credentials.tsx'
import { Directory } from './pages/directory.tsx'
import { Inbox } from './pages/inbox.tsx'
import { Ledger } from './pages/ledger.tsx'
import { Memory } from './pages/memory.tsx'
import { Overview } from './pages/overview.tsx'
import { Peers } from './pages/peers.tsx'
import { Tasks } from './pages/tasks.tsx'
import { loadWaiting, WAITING } from './pages/waiting.ts'
import { hrefOf, type Route, useRoute } from './route.ts'
import { Action, Notices } from './ui/actions.tsx'
import { Problem } from './ui/layout.tsx'
import { ThemeChoice } from './ui/theme.tsx'
import { Names, tailOf } from './ui/values.tsx'

const PAGES: [path: string, label: string, Page: (route: Route) => VNode][] = [
  ['', 'Overview', Overview],
  ['tasks', 'Tasks', Tasks],
  ['inbox', 'Inbox', Inbox],
  ['memory', 'Memory', Memory],
  ['peers', 'Peers', Peers],
  ['credentials', 'Credentials', Credentials],
  ['directory', 'Directory', Directory],
  ['ledger', 'Ledger', Ledger],
  ['audit', 'Audit log', Audit],
]

export function App(): VNode {
  const route = useRoute()
  const [isLive, setLive] = useState(true)
  useEffect(() => follow(setLive), [])
  const status = useLoad(() => api.node.status(), [], { on: /^identity/ }).value
  const peers = useLoad(() => everyPage(api.peers.list), [], { on: /^peer/, everyMs: 5000 }).value ?? []
  const waiting = useLoad(loadWaiting, [], WAITING).value?.length ?? 0
  const names = new Map(peers.map(({ did, name }) => [did, name]))
  if (status !== undefined) names.set(status.did, 'this node')

  const [current, label, Page] =
    PAGES.find(([path]) => path === route.parts[0]) ?? (PAGES[0] as (typeof PAGES)[0])
  // Most nodes keep the default name, and a decision must not be made at the wrong one.
  const host = status?.url ? new URL(status.url).host : tailOf(status?.did ?? '')
  const name = status === undefined || status.name === 'anp-node' ? host || 'anp-node' : status.name
  useEffect(() => void (document.title = `${label} · ${name}`), [label, name])
  const main = useRef<HTMLElement>(null)
  const place = hrefOf(route.parts)
  const first = useRef(place)
  useEffect(() => {
    // A keyboard goes on from the page that it has just opened, and not from the link that led there.
    if (first.current !== place) main.current?.focus({ preventScroll: true })
    first.current = place
    scrollTo(0, 0)
  }, [place])

  return (
    <Names.Provider value={names}>
      <div class="shell">
        <header class="side">
          <button type="button" class="skip" onClick={() => main.current?.focus()}>
            Skip to the content
          </button>
          <div class="brand">
            <img src="icon.svg" alt="" width="32" height="32" />
            <div>
              <strong title={status?.did}>{name}</strong>
              <span class={isLive ? 'pulse good' : 'pulse bad'} role="status">
                {isLive ? 'Live' : 'Not answering'}
              </span>
            </div>
          </div>
          <nav aria-label="Pages">
            {PAGES.map(([path, title]) => (
              <a key={path} href={hrefOf([path])} aria-current={path === current ? 'page' : undefined}>
                {title}
                {path === 'inbox' && waiting > 0 && <span class="count">{waiting}</span>}
              </a>
            ))}
          </nav>
          <div class="foot">
            <ThemeChoice />
            <Action run={signOut}>Sign out</Action>
          </div>
        </header>
        <main ref={main} tabIndex={-1}>
          {!isLive && (
            <Problem of={{ message: 'The node is not answering, so this page may be out of date.' }} />
          )}
          <Page {...route} />
        </main>
      </div>
      <Notices />
    </Names.Provider>
  )
}
