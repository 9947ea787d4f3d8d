import type { VNode } from 'preact'
import { api } from '../api.ts'
import { Card } from '../ui/layout.tsx'
import { PagedTable } from '../ui/table.tsx'
import { Time, Who } from '../ui/values.tsx'

export function Borrowed(): VNode {
  const lead = (
    <>
      Peers' spaces that this node may use, as in <code>anp-node memory search WORDS --from PEER</code>.
    </>
  )
  return (
    <Card title="Lent to this node" lead={lead}>
      <PagedTable
        list={async (paging, options) => {
          const { items, next } = await api.grants.list({ ...paging, state: 'active' }, options)
          return { items: items.filter(({ role }) => role === 'held'), next }
        }}
        on={/^grant\./}
        keyOf={({ id }) => id}
        empty="None."
        columns={{
          Space: ({ space }) => <strong>{space}</strong>,
          Owner: ({ owner }) => <Who is={owner} />,
          May: ({ actions }) => actions.join(', '),
          'Until #': ({ expiresAt }) => <Time at={expiresAt} />,
        }}
      />
    </Card>
  )
}
