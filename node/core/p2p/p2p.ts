/** The node's side of libp2p, which is loaded only once it listens, has a hub, or must dial. */
export class P2p {
  /** The feature that hosts tenants sets this: whether the relay keeps a place for a peer id. */
  isTenant: (peerId: string) => boolean = () => false

  /** Drops a former tenant's place at the relay, and its circuits. */
  evict(_peerId: string): void {}

  /** At a hub: how a tenant stands with the relay. `bytes` are those of the day, in UTC. */
  usageOf(_peerId: string): { isConnected: boolean; circuits: number; bytes: number } {
    return { isConnected: false, circuits: 0, bytes: 0 }
  }

  /** At a tenant: looks for the hub's relay now, as when the hub has just admitted it. */
  reserveNow(): void {}

  /** At a tenant: why others cannot reach it through its hub just now, if they cannot. */
  get relayTrouble(): string | undefined {
    return undefined
  }
}
