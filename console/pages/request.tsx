import type { VNode } from 'preact'
import { useContext } from 'preact/hooks'
import { api, type Grant } from '../api.ts'
import { useLoad } from '../live.ts'
import { Action, Form } from '../ui/actions.tsx'
import { Checks, TextField } from '../ui/fields.tsx'
import { Card, Facts, Loaded, Problem } from '../ui/layout.tsx'
import { Badge, Names, Time, textOf, Who } from '../ui/values.tsx'
import type { Deciding } from './inbox.tsx'
import { PeerView } from './records.tsx'

const RISKS: Record<Grant['actions'][number], string | undefined> = {
  read: undefined,
  export: 'With export, it keeps a copy of the whole space and its lineage.',
  write: 'With write, it can add, change and remove records.',
  forget: 'With forget, it can erase records for good.',
  delegate: 'With delegate, it can pass the grant on to others.',
}

export function RequestPage({ id, done }: Deciding): VNode {
  const names = useContext(Names)
  return (
    <Loaded of={useLoad(() => api.grants.show({ id }), [id], { on: /^grant\./ })}>
      {({ audience, space, purpose, actions, state, expiresAt, credentials = [], for: lasting }) => (
        <>
          <Card
            title={
              <>
                <Who is={audience} /> asks for the space <bdi>{space}</bdi>
              </>
            }
          >
            <Facts
              of={{
                Source: <code>{audience}</code>,
                'Its purpose': purpose,
                Credentials:
                  credentials.length === 0
                    ? 'It showed none.'
                    : credentials.map(({ type, issuer, valid, reason, claims }, at) => (
                        <p key={at}>
                          <Badge is={valid ? 'valid' : 'invalid'} /> <bdi>{type}</bdi> from{' '}
                          <Who is={issuer ?? 'nobody'} />{' '}
                          <bdi class="quiet">{reason ?? textOf(claims, 0)}</bdi>
                        </p>
                      )),
                Lapses: <Time at={expiresAt} />,
              }}
            />
            {[
              names.has(audience) ? undefined : 'It is not one of your saved peers.',
              ...actions.map((action) => RISKS[action]),
            ].map((message) => message && <Problem key={message} tone="warn" of={{ message }} />)}
            {state !== 'requested' ? (
              <p>
                <Badge is={state} />
              </p>
            ) : (
              <Form
                isInline
                label="Approve"
                tools={
                  <Action
                    kind="danger"
                    run={() => api.grants.deny({ id }).then(() => done('The request is denied.'))}
                  >
                    Deny
                  </Action>
                }
                run={async ({ data, text }) => {
                  await api.grants.approve({
                    id,
                    actions: data.getAll('actions') as Grant['actions'],
                    for: text('for'),
                  })
                  return done(`The space ${space} is lent.`)
                }}
              >
                <Checks label="Let it" name="actions" of={actions} checked={actions} />
                <TextField label="For" name="for" value={lasting} placeholder="7d" />
              </Form>
            )}
          </Card>
          <Card
            title="What it would see"
            lead="Revoking stops further reads. It cannot undo those that were made."
          >
            <PeerView of={{ id }} />
          </Card>
        </>
      )}
    </Loaded>
  )
}
