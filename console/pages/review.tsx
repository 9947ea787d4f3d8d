import type { VNode } from 'preact'
import { ApiError, api, type OutputOf } from '../api.ts'
import { useLoad } from '../live.ts'
import { Action, Form } from '../ui/actions.tsx'
import { Checks, TextField } from '../ui/fields.tsx'
import { Card, Facts, Loaded, Problem, sentence } from '../ui/layout.tsx'
import { Badge, Diff, Time, Value, Who } from '../ui/values.tsx'
import type { Deciding } from './inbox.tsx'
import { recordHref } from './records.tsx'
import { labelOf } from './waiting.ts'

type Review = OutputOf<'reviews.show'>
type Candidate = OutputOf<'candidates.show'>

const KEEP_BOTH = 'keep both in force'

async function load(id: string): Promise<[Review, Candidate | undefined]> {
  const review = await api.reviews.show({ id })
  return [
    review,
    review.reasons.some(({ code }) => code === 'governed') ? await api.candidates.show({ id }) : undefined,
  ]
}

function Gates({ gates }: Pick<Candidate['changes'][number], 'gates'>): VNode {
  return (
    <ul class="checklist">
      {gates.map(({ gate, status, detail, runs = [] }) => (
        <li key={gate}>
          <Badge is={status} />
          <div>
            <strong>{sentence(gate)}</strong> <bdi>{detail}</bdi>
            {runs.map(({ name, passed, why, output }, at) => (
              <div key={at} class="detail">
                <Badge is={passed ? 'passed' : 'failed'} /> <bdi>{name}</bdi>
                {why && (
                  <>
                    : <bdi>{why}</bdi>
                  </>
                )}
                {output && <Value of={output} label={`What ${name} printed`} />}
              </div>
            ))}
          </div>
        </li>
      ))}
    </ul>
  )
}

function Decision({
  id,
  done,
  review,
  candidate,
}: Deciding & { review: Review; candidate: Candidate | undefined }): VNode {
  const reject = (
    <Action
      kind="danger"
      confirm={['Reject this change?', 'Its content is erased.']}
      run={() => api.reviews.reject({ id }).then(() => done('It is rejected.'))}
    >
      Reject
    </Action>
  )
  if (review.changes.some(({ isStale }) => isStale))
    return (
      <>
        <Problem
          tone="warn"
          of={{ message: 'The record has changed since, so this can only be rejected.' }}
        />
        <div class="tools">{reject}</div>
      </>
    )
  return (
    <Form
      isInline
      label="Approve"
      tools={
        <>
          {candidate && (
            <Action run={() => api.candidates.check({ id }).then(() => 'The gates have run.')}>
              Run the gates
            </Action>
          )}
          {reject}
        </>
      }
      run={async ({ data, text }) => {
        const { disposition, code, message, hint } = await api.reviews.approve({
          id,
          keepBoth: data.has('keep'),
          override: text('override'),
        })
        if (disposition !== 'commit')
          throw new ApiError(code ?? disposition, message ?? 'it was not committed', hint)
        return done('It is approved, and in force.')
      }}
    >
      {review.reasons.some(({ code }) => code === 'contradiction') && (
        <Checks
          label="It supersedes what it contradicts, unless you"
          name="keep"
          of={[KEEP_BOTH]}
          checked={[]}
        />
      )}
      {candidate?.isReady === false && (
        <TextField
          label="A gate has not passed. To approve all the same, say why"
          name="override"
          isRequired
          isWide
        />
      )}
    </Form>
  )
}

export function ReviewPage({ id, done }: Deciding): VNode {
  return (
    <Loaded of={useLoad(() => load(id), [id], { on: /^(review|space)\./ })}>
      {([review, candidate]) => (
        <>
          <Card title={labelOf(review)}>
            <Facts
              of={{
                Source: (
                  <>
                    <Who is={review.writer} /> <Badge is={review.trust} />
                  </>
                ),
                Space: review.space,
                Proposed: <Time at={review.createdAt} />,
              }}
            />
            {review.reasons.map(({ code, key, message, signal }, at) => (
              <Problem
                key={at}
                tone={code === 'signal' ? 'bad' : 'warn'}
                of={{ message, hint: review.keys.length > 1 ? key : signal && `Risk signal: ${signal}` }}
              />
            ))}
          </Card>
          {review.changes.map(({ key, op, against, before, diff }) => {
            const governed = candidate?.changes.find((one) => one.key === key)
            const from = against ?? key
            const lead =
              op === 'remove' ? (
                'It would be removed.'
              ) : before === undefined ? (
                'A new record.'
              ) : (
                <>
                  Against <a href={recordHref(review.space, from)}>{from}</a>.
                </>
              )
            return (
              <Card key={key} title={<bdi>{key}</bdi>} lead={lead}>
                <Diff of={governed?.diff ?? diff} />
                {governed && <Gates gates={governed.gates} />}
              </Card>
            )
          })}
          <Card title="Your decision">
            <Decision {...{ id, done, review, candidate }} />
          </Card>
        </>
      )}
    </Loaded>
  )
}
