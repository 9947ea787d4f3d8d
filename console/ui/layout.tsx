import type { ComponentChildren as Children, VNode } from 'preact'
import type { Loading } from '../live.ts'

interface Titled {
  title: Children
  lead?: Children
  /** Stands at the other end of the title's line. */
  tools?: Children
  children?: Children
}

export function Page({
  title,
  lead,
  tools,
  back,
  children,
}: Titled & { back?: [label: string, href: string] }): VNode {
  return (
    <>
      <div class="heading">
        <div>
          {back && <a class="back" href={back[1]}>{`← ${back[0]}`}</a>}
          <h1>{title}</h1>
          {lead && <p class="lead">{lead}</p>}
        </div>
        {tools && <div class="tools">{tools}</div>}
      </div>
      {children}
    </>
  )
}

export function Card({ title, lead, tools, children }: Titled): VNode {
  return (
    <section class="card">
      <div class="heading">
        <div>
          <h2>{title}</h2>
          {lead && <p class="lead">{lead}</p>}
        </div>
        {tools && <div class="tools">{tools}</div>}
      </div>
      {children}
    </section>
  )
}

/** Those without a value are left out. */
export function Facts({ of }: { of: Record<string, Children> }): VNode {
  const given = Object.entries(of).filter(
    ([, value]) => value !== undefined && value !== null && value !== false && value !== '',
  )
  return (
    <dl class="facts">
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  )
}

export const Empty = ({ children }: { children: Children }): VNode => <p class="empty">{children}</p>

export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1)

// A message may begin with a name or a file's, whose case counts.
const OPENING = /^(an?|the|th(is|at|ere)|it|its|no|nothing|in|at|only|cannot) /

export function Problem({
  of,
  tone = 'bad',
}: {
  of: { message: string; hint?: string | undefined }
  tone?: 'bad' | 'warn'
}): VNode {
  return (
    <div class={`problem ${tone}`}>
      <p>{OPENING.test(of.message) ? sentence(of.message) : of.message}</p>
      {of.hint && <p class="hint">{of.hint}</p>}
    </div>
  )
}

export function Loaded<Value>({
  of,
  children,
}: {
  of: Loading<Value>
  children: (value: Value) => Children
}): VNode {
  if (of.error !== undefined)
    return (
      <div role="alert">
        <Problem of={of.error} />
      </div>
    )
  return of.value === undefined ? <p class="empty loading">Loading…</p> : <>{children(of.value)}</>
}

export function Tabs({
  of,
  label,
}: {
  of: [label: string, href: string, isCurrent: boolean][]
  label: string
}): VNode {
  return (
    <nav class="tabs" aria-label={label}>
      {of.map(([name, href, isCurrent]) => (
        <a key={name} href={href} aria-current={isCurrent ? 'page' : undefined}>
          {name}
        </a>
      ))}
    </nav>
  )
}
