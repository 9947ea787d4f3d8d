import type { SettingsInput } from '../config/settings.ts'
import type { Egress } from './core/egress/egress.ts'
import type { ResolveHost } from './core/p2p/routes.ts'
import type { Store } from './core/store/store.ts'
import type { Transport } from './core/transport.ts'
import type { Clock, Random } from './core/world.ts'

export interface NodeOptions {
  /** The node's folder. Without it, `ANP_NODE_HOME` or the platform's data folder. */
  home?: string | undefined
  /** As in anp-node.yaml. These win over the environment, which wins over that file. */
  settings?: SettingsInput | undefined
  /** Without it, `ANP_NODE_PASSPHRASE`, its `_FILE`, or a generated secret. */
  passphrase?: string | undefined
  /** Where settings are read from, in place of `process.env`. */
  env?: NodeJS.ProcessEnv | undefined
  /** Takes each line of the log, in place of standard error. */
  log?: ((line: string) => void) | undefined
  /** With `false` no HTTP port is bound, and the program hands public requests to `node.fetch` itself. */
  listen?: boolean | undefined
  clock?: Clock | undefined
  random?: Random | undefined
  /** The node closes it when it closes. */
  store?: Store | undefined
  egress?: Egress | undefined
  /** Carries requests to wrapped services. The operator chose those, so it is not the guarded `egress`. */
  serviceEgress?: Egress | undefined
  /** Looks up the names in multiaddresses, in place of the system's resolver. */
  resolveHost?: ResolveHost | undefined
  /** In place of HTTPS and libp2p, in the order in which they are tried. */
  transports?: Transport[] | undefined
}
