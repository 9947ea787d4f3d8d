import { statSync } from 'node:fs'
import { resolve } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { z } from 'zod'
import { ConfigError } from '../config/error.ts'
import { loadSettings } from '../config/load.ts'
import { SETTING_NAMES, type Settings } from '../config/settings.ts'
import { messageOf } from '../did/refusal.ts'
import { placeAt } from '../protocol/hub.ts'
import { readTls } from './addresses.ts'
import type { Features } from './assemble.ts'
import { defineOperation } from './core/api/operation.ts'
import { Serial } from './core/serial.ts'
import { readVia } from './hub/index.ts'
import type { PublicListeners } from './listeners.ts'
import type { NodeOptions } from './options.ts'

const LOOK_MS = 1000
/** These are read at each use. Whatever else changes waits for a restart. */
const LIVE =
  /^(?:name|description|offers|peers|block|(?:allow|tls|log|shutdown|tasks)\.\w+|network\.allow|keys\.grace|limits\.(?:rate|\w+Rate|open\w+|\w+OpenTasks|stored|\w+Stored|freeSpace|\w*[gG]rants|import\w+))$/

const Reloaded = z.object({
  changed: z.array(z.string()).describe('The settings that now have another value'),
  needRestart: z
    .array(z.string())
    .describe('Those that differ from the running node, and wait for its next start'),
  pending: z
    .array(z.string())
    .describe('Why something that the file declares is not in force yet. It is tried again'),
})
type Reloaded = z.output<typeof Reloaded>

export const reloadOperations = {
  'node.reload': defineOperation({
    route: 'POST /v1/reload',
    summary: 'Read the settings file and the certificate again, now. One that cannot be used changes nothing',
    scope: 'admin',
    input: z.strictObject({}),
    output: Reloaded,
    handle: (_input, _asker, reload: () => Promise<Reloaded>) => reload(),
  }),
}

/** The section that has a setting, and its name there. */
function placeIn(settings: Settings, name: string): [Record<string, unknown>, string] {
  const [first = '', second] = name.split('.')
  const all = settings as Record<string, unknown>
  return second === undefined ? [all, first] : [all[first] as Record<string, unknown>, second]
}

function valueOf(settings: Settings, name: string): unknown {
  const [section, member] = placeIn(settings, name)
  return section[member]
}

export function addReload(
  { identity, declared }: Features,
  listeners: PublicListeners,
  options: NodeOptions,
): void {
  const { core, description } = identity
  const { home, settings, policy, log, self } = core
  const read = (): Settings =>
    loadSettings(
      home,
      { ...options.settings, via: readVia(options.settings?.via).via },
      options.env ?? process.env,
    )
  // The running settings have had their ports and addresses filled in, so a change is judged against the file as it was.
  const atStart = read()
  const turns = new Serial()
  let trouble: string | undefined

  /** A move writes the file itself. */
  const isMoved = (name: string, next: Settings): boolean =>
    self.formerUrls.length > 0 &&
    ['url', 'via', 'port'].includes(name) &&
    (next.url ?? next.via) === (placeAt(self.url)?.hub ?? self.url)

  const apply = async (): Promise<Reloaded> => {
    // A failed "render > file" leaves one, and taking its word would lift every block.
    if (!statSync(home.settings, { throwIfNoEntry: false })?.size && declared.saysAnything)
      throw new ConfigError(
        'invalid_setting',
        `${home.settings} is empty or missing`,
        'Put it back. To withdraw all that it declared, write {} in it.',
      )
    const next = read()
    const hasTls = settings.tls.cert !== undefined
    const isLive = (name: string): boolean =>
      LIVE.test(name) &&
      (!name.startsWith('tls.') || (hasTls && next.tls.cert !== undefined && next.tls.key !== undefined))
    const differ = (from: Settings, name: string): boolean =>
      !isDeepStrictEqual(valueOf(from, name), valueOf(next, name))
    const tls = hasTls ? readTls(next, home) : undefined
    declared.check(next)
    const changed = SETTING_NAMES.filter((name) => isLive(name) && differ(settings, name))
    const needRestart = SETTING_NAMES.filter(
      (name) => !isLive(name) && differ(atStart, name) && !isMoved(name, next),
    )
    for (const name of changed) {
      const [section, member] = placeIn(settings, name)
      section[member] = valueOf(next, name)
    }
    policy.allowOnly(settings.network.allow)
    if (changed.includes('name') || changed.includes('description')) description.forget()
    if (tls !== undefined) listeners.renew(tls)
    const pending = await declared.apply(settings)
    if (changed.length > 0) await core.transact((work) => work.audit('settings.reloaded', { changed }))
    trouble =
      needRestart.length === 0 ? undefined : `these settings wait for a restart: ${needRestart.join(', ')}`
    log.info('settings.reloaded', { changed: changed.join(' '), needRestart: needRestart.join(' ') })
    return { changed, needRestart, pending }
  }
  const reload = (): Promise<Reloaded> =>
    turns.run(apply).catch((error: unknown) => {
      trouble = `the settings were not reloaded: ${messageOf(error)}`
      log.warn('settings.refused', { reason: messageOf(error) })
      throw error
    })
  core.api.add(reloadOperations, reload)
  core.troubles.push(() => trouble)
  if (options.listen === false) return

  // By polling, since certbot and Kubernetes swap links, which a watcher of the file does not see.
  const stamp = (): string =>
    [home.settings, settings.tls.cert, settings.tls.key]
      .map((path) =>
        path === undefined ? undefined : statSync(resolve(home.path, path), { throwIfNoEntry: false }),
      )
      .map((stats) => `${stats?.ino} ${stats?.ctimeMs} ${stats?.size}`)
      .join()
  let [applied, seen] = [stamp(), stamp()]
  core.jobs.every('reload', LOOK_MS, async () => {
    const before = seen
    seen = stamp()
    // A file that has stood still for one look is no longer being written.
    if (seen !== before || seen === applied) return
    applied = seen
    await reload().catch(() => {})
  })
}
