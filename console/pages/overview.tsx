import type { VNode } from 'preact'
import { useContext } from 'preact/hooks'
import { api, type OutputOf } from '../api.ts'
import { useLoad } from '../live.ts'
import { hrefOf } from '../route.ts'
import { Chart, PeerMap, type Series } from '../ui/charts.tsx'
import { Card, Empty, Facts, Loaded, Page, Problem, sentence } from '../ui/layout.tsx'
import { Badge, counted, Names, Time } from '../ui/values.tsx'

type Status = OutputOf<'node.status'>
type Check = OutputOf<'node.doctor'>['checks'][number]

const POLL_MS = 5000
const SAMPLES_PER_MINUTE = 6

const inLastMinute =
  (name: 'completed' | 'failed'): Series =>
  (_sample, at, all) =>
    all.slice(Math.max(0, at + 1 - SAMPLES_PER_MINUTE), at + 1).reduce((sum, one) => sum + one[name], 0)

function NextStep({ status }: { status: Status }): VNode | null {
  const hasTasks = useLoad(
    async () => (await api.tasks.list({ limit: 1, brief: true })).items.length > 0,
    [],
    { on: /^task\.(queued|accepted)/ },
  )
  if (hasTasks.value !== false) return null
  const peers = <a href={hrefOf(['peers'])}>Peers</a>
  return (
    <div class="next">
      {status.peers === 0 ? (
        <Card
          title="Next step: meet another node"
          lead={
            <>
              Save a partner's URL under {peers}, or have its operator run <code>anp-node join</code> with the
              link from:
            </>
          }
        >
          <pre class="value">anp-node invite</pre>
        </Card>
      ) : status.offers === 0 ? (
        <Card
          title="Next step: try a task, or offer one"
          lead={<>Open one of your {peers} to try what it offers. To offer a command to one:</>}
        >
          <pre class="value">anp-node offer add count --exec "wc -w" --allow PEER</pre>
        </Card>
      ) : (
        <Card
          title="Next step: a first task"
          lead={<>Open one of your {peers} to try what it offers, or have a partner run:</>}
        >
          <pre class="value">{`anp-node delegate ${status.url ?? status.multiaddrs[0] ?? status.did} OFFER --text hello`}</pre>
        </Card>
      )}
    </div>
  )
}

function reachOf({ url, multiaddrs }: Status): string {
  if (url === null)
    return multiaddrs.length > 0
      ? 'At its multiaddresses'
      : 'From nowhere: it calls others, and polls for results'
  const { hostname, pathname } = new URL(url)
  const who = hostname === 'localhost' ? 'From this machine only' : 'At its URL'
  return pathname.includes('/tenants/') ? `${who}, through a hub` : who
}

const CheckList = ({ checks }: { checks: Check[] }): VNode => (
  <ul class="checklist">
    {checks.map(({ name, status, message, hint }) => (
      <li key={name + message}>
        <Badge is={status} />
        <div>
          <strong>{sentence(name)}</strong> {message}
          {hint && <p class="hint">{hint}</p>}
        </div>
      </li>
    ))}
  </ul>
)

function Doctor(): VNode {
  const doctor = useLoad(() => api.node.doctor(), [], { isOnce: true })
  const again = (
    <button type="button" onClick={() => doctor.reload()}>
      Check again
    </button>
  )
  return (
    <Card
      title="Doctor"
      lead="It calls the node as a peer would, and checks its keys, disk and handlers."
      tools={again}
    >
      <Loaded of={doctor}>
        {({ checks }) => {
          const [sound, unsound] = [
            checks.filter(({ status }) => status === 'ok'),
            checks.filter(({ status }) => status !== 'ok'),
          ]
          return (
            <>
              {unsound.length > 0 ? (
                <CheckList checks={unsound} />
              ) : (
                <p>
                  <Badge is="ok" /> It finds nothing wrong.
                </p>
              )}
              <details>
                <summary>{`${counted(sound.length, 'check')} passed`}</summary>
                <CheckList checks={sound} />
              </details>
            </>
          )
        }}
      </Loaded>
    </Card>
  )
}

function Activity(): VNode {
  const activity = useLoad(() => api.node.activity(), [], { everyMs: POLL_MS })
  const saved = [...useContext(Names)].filter(([, name]) => name !== 'this node')
  return (
    <Loaded of={activity}>
      {({ samples, traffic, trafficSince }) => {
        const idle = saved
          .filter(([did]) => !traffic.some(({ peer }) => peer === did))
          .map(([peer]) => ({ peer, sent: 0, received: 0, refused: 0, lastAt: '' }))
        return (
          <div class="columns">
            <Card title="Load and queues" lead="Measured every ten seconds.">
              <div class="charts">
                <Chart
                  title="Tasks in the last minute"
                  samples={samples}
                  series={{
                    completed: inLastMinute('completed'),
                    'not completed': inLastMinute('failed'),
                  }}
                />
                <Chart
                  title="Open tasks"
                  samples={samples}
                  series={{ running: (one) => one.running, waiting: (one) => one.waiting }}
                />
                <Chart title="Outbox" samples={samples} series={{ undelivered: (one) => one.outbox }} />
                <Chart
                  title="Processor"
                  samples={samples}
                  series={{ '% busy': (one) => 100 * one.busy }}
                  top={100}
                />
              </div>
            </Card>
            <Card
              title="Peers and traffic"
              lead={
                <>
                  Tasks, messages, reads and writes since <Time at={trafficSince} />.
                </>
              }
            >
              {traffic.length + idle.length === 0 ? (
                <Empty>No peer yet.</Empty>
              ) : (
                <PeerMap traffic={[...traffic, ...idle]} />
              )}
            </Card>
          </div>
        )
      }}
    </Loaded>
  )
}

export function Overview(): VNode {
  const loading = useLoad(() => api.node.status(), [], { on: /^(task|identity)/, everyMs: POLL_MS })
  const state = loading.value && <Badge is={loading.value.troubles.length > 0 ? 'degraded' : 'ready'} />
  return (
    <Page
      title="Overview"
      tools={loading.value?.ready === false ? <Badge is="not ready" tone="bad" /> : state}
    >
      <Loaded of={loading}>
        {(status) => (
          <>
            {status.obstacle && <Problem of={{ message: status.obstacle }} />}
            {status.troubles.map((message) => (
              <Problem key={message} of={{ message }} tone="warn" />
            ))}
            <NextStep status={status} />
            <div class="columns">
              <Card title="Identity">
                <Facts
                  of={{
                    DID: <code>{status.did}</code>,
                    URL: status.url && <code>{status.url}</code>,
                    Handle: status.handle,
                    libp2p:
                      status.multiaddrs.length > 0 &&
                      status.multiaddrs.map((one) => (
                        <p key={one}>
                          <code>{one}</code>
                        </p>
                      )),
                    Reachable: reachOf(status),
                    Holds: `${counted(status.offers, 'offer')}, ${counted(status.peers, 'saved peer')}`,
                    Store:
                      status.replicas &&
                      `${status.store}, with ${counted(status.replicas.length, 'replica')}`,
                    Running: (
                      <>
                        Version {status.version}, since <Time at={status.startedAt} />
                      </>
                    ),
                  }}
                />
              </Card>
              <Doctor />
            </div>
            <Activity />
          </>
        )}
      </Loaded>
    </Page>
  )
}
