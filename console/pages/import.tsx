import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { ImportReport } from '../../node/console/index.ts'
import { send } from '../api.ts'
import { hrefOf } from '../route.ts'
import { Action, Form } from '../ui/actions.tsx'
import { Field, TextField } from '../ui/fields.tsx'
import { Card } from '../ui/layout.tsx'
import { PagedTable } from '../ui/table.tsx'
import { Badge } from '../ui/values.tsx'

interface Order {
  file: File
  query: Record<string, string>
}

const WORST_FIRST = ['secret_omitted', 'refused', 'degraded', 'opaque', 'mapped']

async function upload({ file, query }: Order, dryRun: boolean): Promise<ImportReport> {
  const path = `/v1/import/file?${new URLSearchParams({ ...query, name: file.name, dryRun: String(dryRun) }).toString()}`
  return (await (await send(path, { method: 'PUT', body: file })).json()) as ImportReport
}

function Manifest({ report, onImport }: { report: ImportReport; onImport: () => Promise<string> }): VNode {
  const { dryRun, format, space, created, revised, unchanged, refused, review } = report
  const counts = Object.entries({
    new: created,
    revised,
    unchanged,
    refused,
    'for review': review.length,
  }).filter(([, count]) => count > 0)
  const loss = report.loss.toSorted((a, b) => WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status))
  return (
    <Card
      title={dryRun ? 'Loss manifest: nothing is written yet' : 'Loss manifest: imported'}
      lead={`Read as ${format}, for the space ${space}. Records: ${counts.map(([name, count]) => `${count} ${name}`).join(', ') || 'none'}.`}
      tools={
        dryRun ? (
          <Action kind="primary" run={onImport}>
            Import
          </Action>
        ) : (
          <a class="button" href={hrefOf(['memory', ''], { space })}>
            See the records
          </a>
        )
      }
    >
      <PagedTable
        list={async ({ limit, cursor = '0' }) => {
          const end = Number(cursor) + limit
          return { items: loss.slice(Number(cursor), end), next: loss.length > end ? String(end) : undefined }
        }}
        keyOf={({ status, path, reason }) => status + path + reason}
        empty="It held nothing."
        columns={{
          Part: ({ path }) => <code>{path}</code>,
          Fate: ({ status }) => <Badge is={status} />,
          'Count #': ({ count }) => count,
          Why: ({ reason, action }) => (
            <>
              {reason}
              {action !== 'Nothing.' && <p class="hint">{action}</p>}
            </>
          ),
        }}
      />
    </Card>
  )
}

export function Import({ space }: { space: string }): VNode {
  const [shown, show] = useState<[Order, ImportReport]>()
  const run = async (order: Order, dryRun: boolean): Promise<void> =>
    show([order, await upload(order, dryRun)])
  return (
    <>
      <Card
        title="Import from another tool"
        lead="A pack, or a file of Mem0, Letta, LangGraph, MCP memory, Markdown and others. Zip a folder first. You see what would be lost before anything is written."
      >
        <Form
          label="Preview"
          // The button under a manifest imports what was previewed, which must be what the form shows.
          onInput={() => show(undefined)}
          run={({ data, text }) => {
            show(undefined)
            const given = ['space', 'format', 'encoding', 'publisher'].flatMap((name) =>
              text(name) ? [[name, text(name)]] : [],
            )
            return run(
              { file: data.get('file') as File, query: Object.fromEntries(given) as Order['query'] },
              true,
            )
          }}
        >
          <div class="inline">
            <Field label="File" isWide>
              <input type="file" name="file" required />
            </Field>
            <TextField label="Into the space" name="space" value={space} isRequired />
          </div>
          <details>
            <summary>More options</summary>
            <div class="inline">
              <TextField label="Format" name="format" placeholder="Detected" />
              <TextField label="Encoding" name="encoding" placeholder="UTF-8 or UTF-16" />
              <TextField
                label="A pack's publisher, to be trusted"
                name="publisher"
                placeholder="did:…"
                isWide
              />
            </div>
          </details>
        </Form>
      </Card>
      {shown && (
        <Manifest
          key={shown[1].dryRun}
          report={shown[1]}
          onImport={() => run(shown[0], false).then(() => 'It is imported.')}
        />
      )}
    </>
  )
}
