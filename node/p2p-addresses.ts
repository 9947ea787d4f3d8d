import type { Home } from '../config/home.ts'
import type { Settings } from '../config/settings.ts'

/** Decides where the node listens on libp2p, and returns the addresses that its document lists. */
export async function settleP2p({ p2p }: Settings, _home: Home, _isNew: boolean): Promise<string[]> {
  return p2p.announce.length > 0 ? p2p.announce : p2p.listen
}
