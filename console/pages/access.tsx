import type { VNode } from 'preact'
import { api, everyPage, type Grant } from '../api.ts'
import { useLoad } from '../live.ts'
import { hrefOf } from '../route.ts'
import { Action, Form } from '../ui/actions.tsx'
import { Checks, PeerField, TextField } from '../ui/fields.tsx'
import { Card, Facts } from '../ui/layout.tsx'
import { PagedTable } from '../ui/table.tsx'
import { counted, Time, textOf, Who } from '../ui/values.tsx'
import { RecordsRead } from './audit.tsx'
import { PeerView } from './records.tsx'

const ACTIONS = ['read', 'export', 'write', 'forget', 'delegate'] as const
const READS = 'memory.read,memory.synced,memory.context,artifact.read,space.exported,state.exported'
const HOW: Record<string, string> = {
  'memory.synced': 'copy',
  'memory.context': 'context',
  'artifact.read': 'file',
}

async function revoke({ id }: Grant): Promise<string> {
  const { others } = await api.grants.revoke({ id })
  return others.length === 0
    ? 'The grant is revoked.'
    : `It is revoked, but the peer still has ${counted(others.length, 'other grant')} on this space.`
}

/** The ways in that are no grant yet. */
function Others({ space }: { space: string }): VNode {
  const { value: [tokens, rules] = [[], []] } = useLoad(
    () => Promise.all([everyPage(api.tokens.list), everyPage(api.allow.list)]),
    [],
  )
  const covers = (pattern: string): boolean =>
    pattern.endsWith('*') ? space.startsWith(pattern.slice(0, -1)) : pattern === space
  const names = tokens.filter(
    ({ scope, spaces = [] }) =>
      scope === 'admin' || (scope === 'agent' && (spaces.length > 0 ? spaces : ['default']).some(covers)),
  )
  const granting = rules.filter((rule) => rule.space !== undefined && covers(rule.space))
  return (
    <Facts
      of={{
        'On this node': ['the operator', ...names.map(({ name }) => `the token ${name}`)].join(', '),
        'On asking':
          granting.length > 0 &&
          granting.map(({ rule, actions }) => (
            <p key={rule}>
              <Who is={rule} /> is granted {actions?.join(', ')}
            </p>
          )),
      }}
    />
  )
}

export function Access({ space, viewed }: { space: string; viewed: string | undefined }): VNode {
  const holder = useLoad(
    async () => viewed && (await api.grants.show({ id: viewed })).audience,
    [viewed],
  ).value
  const viewHref = (id: string): string => hrefOf(['memory', 'access'], { space, as: id })
  if (viewed !== undefined)
    return (
      <Card
        title={<>As {holder ? <Who is={holder} /> : 'a peer'} sees it</>}
        tools={
          <a class="button" href={viewHref('')}>
            Back to access
          </a>
        }
      >
        <PeerView of={viewed === 'anyone' ? { space } : { id: viewed }} />
      </Card>
    )
  return (
    <>
      <Card title="Who can read it">
        <PagedTable
          list={async (paging, options) => {
            const { items, next } = await api.grants.list({ ...paging, space, state: 'active' }, options)
            return { items: items.filter(({ role }) => role === 'given'), next }
          }}
          inputs={[space]}
          on={/^grant\./}
          keyOf={({ id }) => id}
          empty="No peer has a grant on it."
          columns={{
            Peer: ({ audience, purpose, task, parent, issuer }) => (
              <>
                <Who is={audience} />
                <p class="hint">
                  <bdi>{purpose}</bdi> {task && <a href={hrefOf(['tasks', task])}>For a task</a>}{' '}
                  {parent && (
                    <>
                      Passed on by <Who is={issuer} />
                    </>
                  )}
                </p>
              </>
            ),
            May: ({ actions, require }) => (
              <>
                {actions.join(', ')}
                {require && <p class="hint">{`While it meets ${require.join(' and ')}`}</p>}
              </>
            ),
            Until: ({ expiresAt }) => <Time at={expiresAt} />,
            Actions: (grant) => (
              <>
                <a class="button" href={viewHref(grant.id)}>
                  View as this peer
                </a>
                <Action
                  kind="danger"
                  confirm={[
                    'Revoke this grant?',
                    'It ends at once, with all that were passed on under it. What was read stays read.',
                  ]}
                  run={() => revoke(grant)}
                >
                  Revoke
                </Action>
              </>
            ),
          }}
        />
        <Others space={space} />
      </Card>
      <Card
        title="Share it"
        lead={
          <>
            First see <a href={viewHref('anyone')}>what a peer would be shown</a>. Revoking cannot undo
            reading.
          </>
        }
      >
        <Form
          isInline
          isCleared
          label="Share"
          run={async ({ text, data }) => {
            const actions = data.getAll('actions') as Grant['actions']
            const { delivery, deliveryNote } = await api.memory.share({
              space,
              peer: text('peer') ?? '',
              actions,
              for: text('for'),
            })
            return delivery === 'taken'
              ? 'It is shared.'
              : `It is shared, but the peer has not taken the grant. ${deliveryNote ?? ''}`
          }}
        >
          <PeerField isWide />
          <Checks label="Let it" name="actions" of={ACTIONS} checked={['read']} />
          <TextField label="For" name="for" value="7d" />
        </Form>
      </Card>
      <Card
        title="Who did read it"
        lead="Peers' reads, exports, and what entered a prompt. Searches on this node are not recorded."
      >
        <PagedTable
          list={(paging, options) => api.audit.list({ ...paging, space, type: READS }, options)}
          inputs={[space]}
          limit={20}
          everyMs={5000}
          keyOf={({ seq }) => seq}
          empty="Nobody has."
          columns={{
            Who: ({ peer, by }) => <Who is={textOf(by ?? peer)} />,
            How: ({ type, how }) => textOf(how ?? HOW[type] ?? 'export'),
            What: (entry) => <RecordsRead entry={entry} />,
            'When #': ({ at }) => <Time at={at} />,
          }}
        />
      </Card>
    </>
  )
}
