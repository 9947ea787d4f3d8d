import type { VNode } from 'preact'
import { api, type OutputOf } from '../api.ts'
import { useLoad } from '../live.ts'
import { Action } from '../ui/actions.tsx'
import { Card, Page } from '../ui/layout.tsx'
import { type Columns, PagedTable } from '../ui/table.tsx'
import { Badge, cut, Time, textOf, Who } from '../ui/values.tsx'

type Credential = OutputOf<'credentials.list'>['items'][number]

const Claims = ({ type, claims }: Credential): VNode => (
  <>
    <strong>{type}</strong>
    <p class="hint">
      {cut(
        Object.entries(claims)
          .map(([name, value]) => `${name}: ${textOf(value, 0)}`)
          .join(', '),
        300,
      )}
    </p>
  </>
)

/** Only its issuer knows, so that is asked. */
function HeldStatus({ id }: Credential): VNode {
  const check = async (): Promise<OutputOf<'credentials.verify'>> =>
    api.credentials.verify({ credential: (await api.credentials.show({ id })).credential })
  const { value, error } = useLoad(check, [id], { isOnce: true })
  const fault = error ?? value?.error
  if (fault === undefined) return <Badge is={value === undefined ? 'checking' : 'valid'} />
  const state = /^credential_(revoked|expired|invalid)/.exec(value?.error?.code ?? '')?.[1] ?? 'unknown'
  return (
    <>
      <Badge is={state} />
      <p class="hint">{fault.message}</p>
    </>
  )
}

const HELD: Columns<Credential> = {
  Credential: Claims,
  Issuer: ({ issuer }) => <Who is={issuer} />,
  Status: (credential) => <HeldStatus {...credential} />,
  'Until #': ({ validUntil }) => <Time at={validUntil} />,
}

function Changes({ id, state, revocable }: Credential): VNode | null {
  if (!revocable || (state !== 'active' && state !== 'suspended')) return null
  const change = (verb: 'suspend' | 'resume' | 'revoke', said: string) => async (): Promise<string> =>
    `${said} ${(await api.credentials[verb]({ id })).warning ?? ''}`
  return (
    <>
      {state === 'active' ? (
        <Action run={change('suspend', 'It is suspended.')}>Suspend</Action>
      ) : (
        <Action run={change('resume', 'It is active again.')}>Resume</Action>
      )}
      <Action
        kind="danger"
        confirm={[
          'Revoke this credential?',
          'That is for good. Verifiers learn of it within about a minute.',
        ]}
        run={change('revoke', 'It is revoked.')}
      >
        Revoke
      </Action>
    </>
  )
}

const ISSUED: Columns<Credential> = {
  Credential: Claims,
  About: ({ subject }) => subject && <Who is={subject} />,
  Status: ({ state }) => <Badge is={state} />,
  Until: ({ validUntil }) => <Time at={validUntil} />,
  Actions: Changes,
}

export function Credentials(): VNode {
  return (
    <Page title="Credentials">
      <Card title="Held" lead="What others say of this node, each checked against its issuer's status list.">
        <PagedTable
          list={(paging) => api.credentials.list({ ...paging, role: 'held' })}
          limit={20}
          columns={HELD}
          keyOf={({ id }) => id}
          empty={
            <>
              None. Keep one with <code>anp-node credential add FILE</code>.
            </>
          }
        />
      </Card>
      <Card title="Issued" lead="What this node says of others.">
        <PagedTable
          list={(paging) => api.credentials.list({ ...paging, role: 'issued' })}
          columns={ISSUED}
          keyOf={({ id }) => id}
          empty={
            <>
              None. Issue one with <code>anp-node credential issue PEER --type TYPE</code>.
            </>
          }
        />
      </Card>
    </Page>
  )
}
