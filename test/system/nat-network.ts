// A small internet of network namespaces, none of which is joined to the machine's own:
//
//   ann ── NAT ──┐
//               wan ── hub
//   bob ── NAT ──┘
import { execFileSync, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { onTestFinished, type TestContext } from 'vitest'
import { requireThat } from './support.ts'

export const HUB = { host: 'hub.example', address: '203.0.113.2' }
export const WAN = '203.0.113.0/24'
/** Both homes use the same private address, as homes do. */
export const PRIVATE_ADDRESS = '192.168.1.2'

class Namespace {
  readonly pid: number

  constructor(pid: number) {
    this.pid = pid
  }

  /** It has no name, and lasts as long as a process that ends with the test's own. */
  static async create(hostsFile: string) {
    const script = 'mount --bind "$0" /etc/hosts && ip link set lo up && echo && exec cat'
    const holder = spawn('unshare', ['--net', '--mount', 'sh', '-c', script, hostsFile])
    onTestFinished(() => void holder.kill())
    await Promise.race([once(holder.stdout, 'data'), once(holder, 'close')])
    if (holder.exitCode !== null) throw new Error(`no namespace: ${holder.stderr.read()}`)
    return new Namespace(holder.pid as number)
  }

  /** The words that run a command in here. */
  enter(...command: string[]): [string, ...string[]] {
    return ['nsenter', `--target=${this.pid}`, '--net', '--mount', '--wd=.', ...command]
  }

  sh(script: string) {
    const [command, ...args] = this.enter('sh', '-ec', script)
    return execFileSync(command, args, { encoding: 'utf8' })
  }

  /** Makes this the gateway of `other`, whose end of the wire is called out. */
  connect(name: string, address: string, other: Namespace, otherAddress: string) {
    // Unless segments are kept apart, a packet here is 64 KiB, and a share of them lost is few losses.
    this.sh(`ip link add ${name} gso_max_segs 1 type veth peer name out gso_max_segs 1 netns ${other.pid}
      ip address add ${address}/30 dev ${name}
      ip link set ${name} up
      echo 1 >/proc/sys/net/ipv4/ip_forward`)
    other.sh(`ip address add ${otherAddress}/30 dev out
      ip link set out up
      ip route add default via ${address}`)
  }

  nft(rules: string) {
    this.sh(`nft -f - <<'END'\n${rules}\nEND`)
  }
}

const HOME_ROUTER = `table ip home {
  chain leaving { type nat hook postrouting priority srcnat; oifname "out" masquerade fully-random; }
  chain through { type filter hook forward priority filter; iifname "out" ct state != established counter drop; }
}`

/** `hostsFile` must give the hub's address for its name. */
export async function createNetwork(context: TestContext, hostsFile: string) {
  const probe = 'ip -V && nft add table ip probe && tcpdump --version'
  const { status } = spawnSync('unshare', ['--net', '--mount', 'sh', '-c', probe])
  requireThat(context, status === 0, 'iproute2, nftables, tcpdump and the right to make network namespaces')
  const create = () => Namespace.create(hostsFile)
  const [wan, hub] = [await create(), await create()]
  wan.connect('hub', '203.0.113.1', hub, HUB.address)
  const behindNat = async (name: string, gateway: string, outside: string) => {
    const [router, host] = [await create(), await create()]
    wan.connect(name, gateway, router, outside)
    router.connect('lan', '192.168.1.1', host, PRIVATE_ADDRESS)
    router.nft(HOME_ROUTER)
    return Object.assign(host, { outside })
  }
  const ann = await behindNat('ann', '203.0.113.5', '203.0.113.6')
  const bob = await behindNat('bob', '203.0.113.9', '203.0.113.10')
  wan.nft('table ip faults { counter lost {}; chain through { type filter hook forward priority filter; }; }')
  const drop = (which: string) => wan.nft(`add rule ip faults through ${which} counter name lost drop`)
  return {
    hub,
    ann,
    bob,
    /** Drops every packet to and from a home, in silence. */
    partition(home: 'ann' | 'bob') {
      for (const way of ['iifname', 'oifname']) drop(`${way} "${home}"`)
    },
    lose: (percent: number) => drop(`numgen random mod 100 < ${percent}`),
    heal: () => wan.nft('flush chain ip faults through'),
    /** How many packets were dropped since this was last asked. */
    lost: () => Number(/packets (\d+)/.exec(wan.sh('nft reset counter ip faults lost'))?.[1]),
    /** The bytes that a host has sent or received. */
    bytes: (host: Namespace, way: 'tx' | 'rx'): number =>
      JSON.parse(host.sh('ip -json -statistics link show dev out'))[0].stats64[way].bytes,
  }
}
