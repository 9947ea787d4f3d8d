import type { VNode } from 'preact'
import { api } from '../api.ts'
import { hrefOf, type Route } from '../route.ts'
import { Action, Form } from '../ui/actions.tsx'
import { TextField } from '../ui/fields.tsx'
import { Card, Page } from '../ui/layout.tsx'
import { PagedTable } from '../ui/table.tsx'
import { Badge, Time, Who } from '../ui/values.tsx'
import { PeerPage } from './peer.tsx'

export function Peers({ parts: [, peer], query }: Route): VNode {
  if (peer !== undefined) return <PeerPage key={peer} peer={peer} offer={query.offer} />
  return (
    <Page title="Peers" lead="Open one to see what it offers, and to try that.">
      <Card
        title="Saved"
        lead="A saved peer may send messages, grants and requests for memory, and is within your agent's reach."
      >
        <PagedTable
          list={api.peers.list}
          on={/^peer\./}
          keyOf={({ name }) => name}
          empty="None yet."
          columns={{
            Name: ({ name, did, blocked }) => (
              <>
                <a href={hrefOf(['peers', did])}>
                  <strong>{name}</strong>
                </a>{' '}
                {blocked && <Badge is="blocked" />}
              </>
            ),
            DID: ({ did }) => <code class="quiet">{did}</code>,
            Saved: ({ addedAt }) => <Time at={addedAt} />,
            Actions: ({ name }) => (
              <Action
                confirm={[
                  `Remove ${name}?`,
                  'Its name is forgotten. Rules and grants that name its DID stay.',
                ]}
                run={() => api.peers.remove({ name }).then(() => 'It is removed.')}
              >
                Remove
              </Action>
            ),
          }}
        />
        <Form
          isInline
          isCleared
          label="Save peer"
          run={({ text }) =>
            api.peers.add({ name: text('name') ?? '', peer: text('peer') ?? '' }).then(() => 'It is saved.')
          }
        >
          <TextField label="Name" name="name" isRequired />
          <TextField label="URL, DID or handle" name="peer" isRequired isWide />
        </Form>
      </Card>
      <Card title="Blocked" lead="A block wins over every other rule.">
        <PagedTable
          list={api.blocks.list}
          keyOf={({ rule }) => rule}
          empty="Nobody is."
          columns={{
            Who: ({ rule }) => <Who is={rule} />,
            Since: ({ blockedAt }) => <Time at={blockedAt} />,
            Actions: ({ rule }) => (
              <Action run={() => api.blocks.remove({ who: rule }).then(() => 'The block is lifted.')}>
                Unblock
              </Action>
            ),
          }}
        />
      </Card>
    </Page>
  )
}
