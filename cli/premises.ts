import type { Home } from '../config/home.ts'
import type { SettingsInput } from '../config/settings.ts'
import type { Premises } from '../node/storage.ts'
import { readRun } from './context.ts'
import { CliError } from './errors.ts'

/** For a command that opens the store itself, which a running node has to let go first. */
export async function premisesOf(home: Home, given: SettingsInput = {}): Promise<Premises> {
  if (readRun(home) !== undefined)
    throw new CliError(
      'conflict',
      `the node is running on the home ${home.path}`,
      'Stop it first, with "anp-node stop".',
    )
  const [{ loadSettings }, { systemClock, systemRandom }] = await Promise.all([
    import('../config/load.ts'),
    import('../node/core/world.ts'),
  ])
  return { home, settings: loadSettings(home, given, process.env), clock: systemClock, random: systemRandom }
}
