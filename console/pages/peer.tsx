import type { VNode } from 'preact'
import { useContext, useMemo, useState } from 'preact/hooks'
import type { Json } from '../../did/json.ts'
import { api, type OutputOf } from '../api.ts'
import { useLoad } from '../live.ts'
import { go, hrefOf } from '../route.ts'
import { Action, Form } from '../ui/actions.tsx'
import { Card, Facts, Loaded, Page } from '../ui/layout.tsx'
import { controlOf } from '../ui/schema-form.tsx'
import { Table } from '../ui/table.tsx'
import { cut, isFree, Names, priceOf, Value } from '../ui/values.tsx'

type Offer = OutputOf<'peers.show'>['capabilities'][number]

/** The price that is shown is the most that the task may cost, whatever the terms say by then. */
function Try({
  peer,
  offer: { name, description, price, inputSchema },
}: {
  peer: string
  offer: Offer
}): VNode {
  const [asJson, setAsJson] = useState<object>()
  const isJson = asJson !== undefined
  const control = useMemo(() => controlOf(asJson ?? inputSchema, 'Input'), [asJson])
  const toJson = (form: HTMLFormElement): void => {
    try {
      setAsJson({ type: 'any', default: control.read(new FormData(form)) })
    } catch {
      setAsJson({ type: 'any' })
    }
  }
  return (
    <Card
      title={
        <>
          Try <bdi>{name}</bdi>
        </>
      }
      lead={description}
    >
      <Form
        key={isJson}
        label={isFree(price) ? 'Delegate' : `Delegate for ${price}`}
        tools={
          <button
            type="button"
            onClick={({ currentTarget }) =>
              isJson ? setAsJson(undefined) : toJson(currentTarget.form as HTMLFormElement)
            }
          >
            {isJson ? 'Use the form' : 'Write JSON'}
          </button>
        }
        run={async ({ data }) => {
          const maxPrice = isFree(price) ? '0 USD' : price
          go([
            'tasks',
            (await api.tasks.create({ peer, capability: name, input: control.read(data) as Json, maxPrice }))
              .id,
          ])
        }}
      >
        {control.view}
        {inputSchema !== undefined && (
          <details>
            <summary>Its schema</summary>
            <Value of={inputSchema} label="Schema" />
          </details>
        )}
      </Form>
    </Card>
  )
}

function Reputation({ peer }: { peer: string }): VNode {
  return (
    <Loaded of={useLoad(() => api.reputation.show({ peer }), [peer], { isOnce: true })}>
      {({ value, reasons }) => (
        <>
          <strong>{value.toFixed(2)}</strong> of 1. <span class="quiet">{reasons.join(' ')}</span>
        </>
      )}
    </Loaded>
  )
}

export function PeerPage({ peer, offer }: { peer: string; offer: string | undefined }): VNode {
  const shown = useLoad((signal) => api.peers.show({ peer }, { signal }), [peer], { isOnce: true })
  const block = (): Promise<string> =>
    api.blocks.add({ who: peer }).then(() => (go(['peers']), 'It is blocked.'))
  const tools = (
    <>
      <a class="button" href={hrefOf(['tasks'], { peer })}>
        Its tasks
      </a>
      <a class="button" href={hrefOf(['audit'], { peer })}>
        Its audit entries
      </a>
      {!shown.value?.blocked && (
        <Action
          kind="danger"
          confirm={['Block this peer?', 'New work from it and to it is refused, whatever other rules say.']}
          run={block}
        >
          Block
        </Action>
      )}
    </>
  )
  return (
    <Page
      back={['Peers', hrefOf(['peers'])]}
      title={useContext(Names).get(peer) ?? 'A peer that is not saved'}
      lead={<code>{peer}</code>}
      tools={tools}
    >
      <Loaded of={shown}>
        {({ did, name, description, capabilities }) => {
          const tried = capabilities.find((one) => one.name === offer)
          if (tried !== undefined) return <Try key={offer} peer={did} offer={tried} />
          return (
            <>
              <Card title="About">
                <Facts
                  of={{ 'Calls itself': name, Says: description, Reputation: <Reputation peer={did} /> }}
                />
              </Card>
              <Card title="Offers">
                <Table
                  rows={capabilities}
                  keyOf={({ id }) => id}
                  empty="It shows this node none."
                  columns={{
                    Offer: (one) => (
                      <>
                        <strong>{one.name}</strong>
                        <p class="hint">{cut(one.description, 400)}</p>
                      </>
                    ),
                    'Price #': ({ price }) => priceOf(price),
                    Actions: (one) => (
                      <a
                        class="button"
                        aria-label={`Try ${one.name}`}
                        href={hrefOf(['peers', peer], { offer: one.name })}
                      >
                        Try
                      </a>
                    ),
                  }}
                />
              </Card>
            </>
          )
        }}
      </Loaded>
    </Page>
  )
}
