import type { VNode } from 'preact'
import { api, type OutputOf } from '../api.ts'
import { hrefOf } from '../route.ts'
import { Action, Form } from '../ui/actions.tsx'
import { Choice, PeerField, TextField } from '../ui/fields.tsx'
import { Card, Page } from '../ui/layout.tsx'
import { PagedTable } from '../ui/table.tsx'
import { Badge, Time, Who } from '../ui/values.tsx'

type Budget = OutputOf<'budgets.set'>

const FRESH = { on: /^(ledger\.|task\.completed)/ }
const SIDES = { payable: 'You pay', receivable: 'They pay' }
const PERIODS = { month: 'month', week: 'week', day: 'day' }

function Spent({ amount, spent, reserved, left }: Budget): VNode | null {
  if (left === undefined) return null
  // Only the bar's length is a float. The amounts stay the node's exact decimals.
  const [all, rest] = [Number.parseFloat(amount), Number.parseFloat(left)]
  return (
    <>
      <progress max={all || 1} value={all - rest} aria-label="Used" />
      <p class="hint">{`${spent} spent, ${reserved} reserved, ${left} left`}</p>
    </>
  )
}

function Budgets(): VNode {
  const remove = ({ peer, per, each, amount }: Budget): Promise<string> =>
    api.budgets
      .remove({ peer, per, each, currency: amount.split(' ')[1] })
      .then(() => 'The budget is removed.')
  return (
    <Card title="Budgets" lead="Within one, a task needs no price limit of its own. None can overspend it.">
      <PagedTable
        list={api.budgets.list}
        on={/^task\./}
        keyOf={({ peer, per, each, amount }) => [peer, per, each, amount].join()}
        empty="None, so each task's own limit is the only one."
        columns={{
          For: ({ peer, each }) =>
            peer === 'anyone' ? each ? 'Each peer' : 'All peers together' : <Who is={peer} />,
          Budget: ({ amount, per }) => `${amount} a ${per}`,
          Used: Spent,
          Renews: ({ renewsAt }) => <Time at={renewsAt} />,
          Actions: (budget) => (
            <Action
              confirm={['Remove this budget?', 'It then no longer limits what your agent spends.']}
              run={() => remove(budget)}
            >
              Remove
            </Action>
          ),
        }}
      />
      <Form
        isInline
        isCleared
        label="Set budget"
        run={({ text }) =>
          api.budgets
            .set({
              peer: text('peer') ?? '',
              amount: text('amount') ?? '',
              per: text('per') as Budget['per'],
            })
            .then(() => 'The budget is set.')
        }
      >
        <PeerField label="Peer, or anyone" value="anyone" isWide />
        <TextField label="Amount" name="amount" placeholder="5 USD" isRequired />
        <Choice label="Each" name="per" of={Object.entries(PERIODS)} />
      </Form>
    </Card>
  )
}

export function Ledger(): VNode {
  return (
    <Page title="Ledger" lead="What both sides have signed. No money moves here.">
      <Card title="Balances">
        <PagedTable
          list={api.ledger.balances}
          {...FRESH}
          keyOf={({ peer, side, currency }) => peer + side + currency}
          empty="No priced task has completed yet."
          columns={{
            Peer: ({ peer }) => <Who is={peer} />,
            Side: ({ side, currency }) => `${SIDES[side]}, in ${currency}`,
            'Tasks #': ({ tasks }) => tasks,
            'Owed #': ({ owed }) => <strong>{owed}</strong>,
            'Said paid #': ({ claimed }) => claimed,
            'Disputed #': ({ disputed }) => disputed,
            'Unknown #': ({ unknown }) => unknown,
            'Settled #': ({ settled }) => settled,
          }}
        />
      </Card>
      <Budgets />
      <Card
        title="Entries"
        lead={
          <>
            One for each priced task. Settle them with <code>anp-node ledger settle</code>.
          </>
        }
      >
        <PagedTable
          list={api.ledger.entries}
          limit={20}
          {...FRESH}
          keyOf={({ id, side }) => id + side}
          empty="None yet."
          columns={{
            Task: ({ task, capability }) => <a href={hrefOf(['tasks', task])}>{capability}</a>,
            Peer: ({ peer, side }) => (
              <>
                <span class="quiet">{side === 'payable' ? 'to ' : 'from '}</span>
                <Who is={peer} />
              </>
            ),
            State: ({ state, reason, reference }) => (
              <>
                <Badge is={state} /> <bdi class="quiet">{reason ?? reference}</bdi>
              </>
            ),
            'Amount #': ({ amount, currency }) => `${amount} ${currency}`,
            'When #': ({ at }) => <Time at={at} />,
          }}
        />
      </Card>
    </Page>
  )
}
