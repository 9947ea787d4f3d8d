import { type Context, createContext, type VNode } from 'preact'
import { useContext, useState } from 'preact/hooks'
import { hrefOf } from '../route.ts'

/** The operator's names for DIDs. */
export const Names: Context<Map<string, string>> = createContext(new Map())

const SHOWN_CHARS = 20_000

export const cut = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text

export const textOf = (value: unknown, indent = 2): string =>
  typeof value === 'string' ? value : (JSON.stringify(value, null, indent) ?? '')

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`

/** A list of words reads as one, and all else as JSON. */
export const lineOf = (value: unknown): string =>
  Array.isArray(value) && value.length > 0 && value.every((one) => typeof one === 'string')
    ? value.join(', ')
    : textOf(value, 0)

export const isFree = (price: string): boolean => !/[1-9]/.test(price)
export const priceOf = (price: string): string => (isFree(price) ? 'free' : price)

/** The end of a long id is what tells it from its neighbours. */
export const tailOf = (id: string): string => (id.length > 12 ? `…${id.slice(-8)}` : id)

/** It keeps a host whole, since its end says whose it is. */
function shorten(did: string): string {
  const [, method, host = '', ...path] = did.split(':')
  if (!did.startsWith('did:')) return cut(did, 80)
  if (method === 'key') return `did:key:${tailOf(host)}`
  return `${host.replace('%3A', ':')}${path.length > 0 ? `/${tailOf(path.join('/'))}` : ''}`
}

/** Only a name that the operator gave is shown as one. */
export function Who({ is }: { is: string }): VNode {
  const name = useContext(Names).get(is)
  const shown = name === undefined ? <bdi class="mono">{shorten(is)}</bdi> : <bdi>{name}</bdi>
  return is.startsWith('did:') && name !== 'this node' ? (
    <a href={hrefOf(['peers', is])} title={is}>
      {shown}
    </a>
  ) : (
    <span title={is}>{shown}</span>
  )
}

export function Time({ at, isExact }: { at: string | undefined; isExact?: boolean }): VNode | null {
  const date = new Date(at ?? '')
  if (Number.isNaN(date.getTime())) return null
  const isToday = date.toDateString() === new Date().toDateString()
  const timeStyle = isExact || isToday ? 'medium' : 'short'
  return (
    <time dateTime={at} title={at}>
      {date.toLocaleString(undefined, { dateStyle: isToday ? undefined : 'medium', timeStyle })}
    </time>
  )
}

const TONES = {
  good: 'completed active ok passed settled agreed verified valid listed following current mapped ready',
  bad: 'failed rejected expired revoked denied invalid fail failing refused blocked disputed differs secret_omitted',
  warn: 'input_required requested suspended warn owed claimed unknown waiting not_run void degraded unsigned imported peer pending stale',
  busy: 'working accepted queued syncing',
}

export function Badge({ is, tone }: { is: string; tone?: keyof typeof TONES }): VNode {
  const found = tone ?? Object.entries(TONES).find(([, words]) => words.split(' ').includes(is))?.[0] ?? ''
  return <span class={`badge ${found}`}>{is.replaceAll('_', ' ')}</span>
}

/** Someone's text or JSON, as it is. */
export function Value({ of, label }: { of: unknown; label: string }): VNode {
  const [isWhole, setWhole] = useState(false)
  const text = textOf(of)
  const isCut = !isWhole && text.length > SHOWN_CHARS
  return (
    <>
      <pre class="value" tabIndex={0} role="group" aria-label={label}>
        {isCut ? cut(text, SHOWN_CHARS) : text || '(empty)'}
      </pre>
      {isCut && (
        <button
          type="button"
          onClick={() => setWhole(true)}
        >{`Show all ${counted(text.length, 'character')}`}</button>
      )}
    </>
  )
}

const MARKS: Record<string, string> = { '+': 'added', '-': 'removed', '@': 'hunk' }

/** It is never cut, since all of it is what gets approved. */
export function Diff({ of }: { of: string }): VNode {
  return (
    <pre class="diff">
      {of.split('\n').map((line, at) => (
        <span key={at} class={MARKS[line.charAt(0)]}>{`${line}\n`}</span>
      ))}
    </pre>
  )
}
