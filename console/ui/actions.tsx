// All that changes something: buttons, forms, the questions before them and the notices after.
import type { ComponentChildren as Children, VNode } from 'preact'
import { useEffect, useId, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { refresh } from '../live.ts'
import { Problem } from './layout.tsx'

const NOTICE_MS = 6000

/** A text that it gives is shown as a notice. */
type Deed<Given extends unknown[]> = (...given: Given) => Promise<unknown> | void

interface Question {
  title: string
  detail: Children
  label: string
}

let notify = (_notice: string | Error): void => {}
let ask = async (_question: Question): Promise<boolean> => false

function Dialog({ title, detail, label, answer }: Question & { answer: (isYes: boolean) => void }): VNode {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()]
  useLayoutEffect(() => dialog.current?.showModal(), [])
  return (
    <dialog
      ref={dialog}
      aria-labelledby={id}
      onClose={({ currentTarget }) => answer(currentTarget.returnValue === 'yes')}
    >
      <h2 id={id}>{title}</h2>
      <p>{detail}</p>
      <div class="tools">
        <button type="button" onClick={() => dialog.current?.close()}>
          Go back
        </button>
        <button type="button" class="danger solid" onClick={() => dialog.current?.close('yes')}>
          {label}
        </button>
      </div>
    </dialog>
  )
}

/** A notice of success goes by itself, and one of failure stays until it is dismissed. */
export function Notices(): VNode {
  const [notice, setNotice] = useState<string | Error>()
  const [asked, setAsked] = useState<Parameters<typeof Dialog>[0]>()
  notify = setNotice
  ask = (question) =>
    new Promise<boolean>((answer) => setAsked({ ...question, answer })).finally(() => setAsked(undefined))
  useEffect(() => {
    const timer = typeof notice === 'string' ? setTimeout(() => setNotice(undefined), NOTICE_MS) : undefined
    return () => clearTimeout(timer)
  }, [notice])
  return (
    <aside class="notices" aria-label="Notices">
      <div role="status">{typeof notice === 'string' && <p class="notice">{notice}</p>}</div>
      {notice instanceof Error && (
        <div class="notice" role="alert">
          <Problem of={notice} />
          <button type="button" onClick={() => setNotice(undefined)}>
            Dismiss
          </button>
        </div>
      )}
      {asked && <Dialog {...asked} />}
    </aside>
  )
}

function useDeed<Given extends unknown[]>(
  deed: Deed<Given>,
  onError: (error: Error) => void,
): [isBusy: boolean, run: (...given: Given) => void] {
  const [isBusy, setBusy] = useState(false)
  // The state comes a render late, which a double click outruns.
  const isRunning = useRef(false)
  const run = async (...given: Given): Promise<void> => {
    if (isRunning.current) return
    setBusy((isRunning.current = true))
    try {
      const said = await deed(...given)
      if (typeof said === 'string') notify(said)
    } catch (error) {
      onError(error as Error)
    }
    setBusy((isRunning.current = false))
    refresh()
  }
  return [isBusy, (...given) => void run(...given)]
}

interface ActionProps {
  run: Deed<[]>
  kind?: 'primary' | 'danger'
  /** Asked first, for what cannot be undone. */
  confirm?: [title: string, detail: Children]
  children: string
}

export function Action({ run, kind, confirm, children }: ActionProps): VNode {
  const [isBusy, begin] = useDeed(
    async () =>
      confirm === undefined || (await ask({ title: confirm[0], detail: confirm[1], label: children }))
        ? run()
        : undefined,
    (error) => notify(error),
  )
  return (
    <button type="button" class={kind} aria-disabled={isBusy} onClick={() => begin()}>
      {children}
    </button>
  )
}

interface FormProps {
  run: Deed<[fields: Fields]>
  label: string
  kind?: ActionProps['kind']
  /** Its fields and its button stand in a row. */
  isInline?: boolean
  /** It is emptied once it has succeeded. */
  isCleared?: boolean
  onInput?: () => void
  tools?: Children
  children?: Children
}

export interface Fields {
  /** Without the space around it. An empty one is `undefined`. */
  text: (name: string) => string | undefined
  data: FormData
}

export function Form({
  run,
  label,
  kind = 'primary',
  isInline,
  isCleared,
  onInput,
  tools,
  children,
}: FormProps): VNode {
  const [error, setError] = useState<Error>()
  const [isBusy, begin] = useDeed(async (form: HTMLFormElement, button: HTMLElement | null) => {
    setError(undefined)
    const data = new FormData(form, button)
    const said = await run({ data, text: (name) => (data.get(name) as string | null)?.trim() || undefined })
    if (isCleared) form.reset()
    return said
  }, setError)
  return (
    <form
      class={isInline ? 'inline' : 'stacked'}
      onInput={onInput}
      onSubmit={(event) => {
        event.preventDefault()
        begin(event.currentTarget, event.submitter)
      }}
    >
      {children}
      <div class="tools">
        <button type="submit" class={kind} aria-disabled={isBusy}>
          {label}
        </button>
        {tools}
      </div>
      {error && (
        <div role="alert" class="whole">
          <Problem of={error} />
        </div>
      )}
    </form>
  )
}
