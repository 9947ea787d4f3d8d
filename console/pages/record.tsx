import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import { api } from '../api.ts'
import { useLoad } from '../live.ts'
import { hrefOf } from '../route.ts'
import { Action } from '../ui/actions.tsx'
import { Card, Facts, Loaded, Page, Problem, sentence } from '../ui/layout.tsx'
import { PagedTable } from '../ui/table.tsx'
import { Badge, lineOf, Time, tailOf, Value, Who } from '../ui/values.tsx'

const FRESH = { on: /^space\./ }
const FORGETTING =
  'Every revision is erased for good, and its key can never be used again. Copies that were read, and backups, stay.'

export function RecordPage({ space, name: key }: { space: string; name: string }): VNode {
  const latest = useLoad(
    async () => (await api.memory.history({ space, key, limit: 1 })).items[0],
    [space, key],
    FRESH,
  )
  const [beyond, setBeyond] = useState<string[]>()
  const forget = async (): Promise<string> => {
    setBeyond((await api.memory.forget({ space, keys: [key] })).beyondReach)
    return 'It is forgotten.'
  }
  const isThere = latest.value !== undefined && latest.value.change !== 'forget'
  return (
    <Page
      back={[`Memory: ${space}`, hrefOf(['memory', ''], { space })]}
      title={<bdi class="long">{key}</bdi>}
      tools={
        isThere && (
          <Action kind="danger" confirm={['Forget this record?', FORGETTING]} run={forget}>
            Forget
          </Action>
        )
      }
    >
      {beyond && (
        <Problem
          tone="warn"
          of={{ message: 'Forgetting cannot reach:', hint: sentence(`${beyond.join('; ')}.`) }}
        />
      )}
      <Loaded of={latest}>
        {(revision) => {
          const { body, automerge: _, ...metadata } = revision?.content ?? { body: undefined }
          return (
            <Card
              title={body !== undefined ? 'Now' : revision?.change === 'forget' ? 'Forgotten' : 'Removed'}
            >
              {body !== undefined && <Value of={body} label="Body" />}
              <Facts
                of={Object.fromEntries(
                  Object.entries(metadata).map(([name, value]) => [sentence(name), lineOf(value)]),
                )}
              />
            </Card>
          )
        }}
      </Loaded>
      <Card
        title="History and lineage"
        lead="Who made each revision, by what right, and on top of which commit."
      >
        <PagedTable
          list={(paging, options) => api.memory.history({ ...paging, space, key }, options)}
          limit={20}
          {...FRESH}
          keyOf={({ seq }) => seq}
          empty="It has none."
          columns={{
            Revision: ({ revision, change, content }) => (
              <>
                <strong>{revision}</strong> {change}
                {content && (
                  <details>
                    <summary>Content</summary>
                    <Value of={content.body} label={`Revision ${revision}`} />
                  </details>
                )}
              </>
            ),
            Writer: ({ writer, trust, proposedBy }) => (
              <>
                <Who is={writer ?? proposedBy} /> {trust && <Badge is={trust} />}
                {writer !== undefined && writer !== proposedBy && (
                  <p class="hint">
                    through <Who is={proposedBy} />
                  </p>
                )}
              </>
            ),
            Authority: ({ authority }) =>
              authority.includes(':') ? `grant ${tailOf(authority)}` : authority,
            Commit: ({ seq, head, parent }) => (
              <>
                {seq}{' '}
                <code
                  class="quiet"
                  title={`${head} on ${parent}`}
                >{`${tailOf(head)} on ${tailOf(parent)}`}</code>
              </>
            ),
            'When #': ({ at }) => <Time at={at} />,
          }}
        />
      </Card>
    </Page>
  )
}
