import { render, type VNode } from 'preact'
import { session, signIn } from './api.ts'
import { App } from './app.tsx'
import { spellEverything } from './spell.ts'
import { applyTheme } from './ui/theme.tsx'

function SignedOut({ reason }: { reason: string }): VNode {
  return (
    <main class="door">
      <img src="icon.svg" alt="" width="48" height="48" />
      <h1>Sign in from a terminal</h1>
      <p>{reason}</p>
      <pre>anp-node console</pre>
    </main>
  )
}

const ENDED = 'A session ends after twelve hours, and when the node restarts. This gives a new link:'

async function start(): Promise<void> {
  const isLink = location.hash.startsWith('#code=')
  const isIn = await signIn().then(
    () => true,
    () => false,
  )
  const reason = isLink ? 'This link has been used, or has expired. This gives a new one:' : ENDED
  render(isIn ? <App /> : <SignedOut reason={reason} />, document.body)
}

spellEverything()
applyTheme()
await start()
session.addEventListener('signedOut', () => render(<SignedOut reason={ENDED} />, document.body))
// A link that is pasted into this tab loads no page.
addEventListener('hashchange', () => location.hash.startsWith('#code=') && location.reload())
