import { existsSync } from 'node:fs'
import type { Command } from 'commander'
import { action } from '../context.ts'
import { CliError } from '../errors.ts'
import { type NodeFlags, secretNotice, settingsOf, withNodeFlags } from '../node-flags.ts'
import { fields, note } from '../print.ts'

export function addInit(program: Command): void {
  withNodeFlags(program.command('init'))
    .summary("make a node's keys, DID and settings")
    .description(
      "Makes a node's keys, DID and settings file, without starting it. ANP_NODE_PASSPHRASE, or its _FILE, encrypts the keys.",
    )
    .action(
      action(async ({ home, print }, flags: NodeFlags) => {
        if (existsSync(home.keys)) {
          const hint = `Start it with "anp-node start", change it in ${home.settings}, or make another with --home.`
          throw new CliError('conflict', `${home.path} already holds a node`, hint)
        }
        const { openHome } = await import('../../node/open-home.ts')
        const { isLink } = await import('../../protocol/invitation.ts')
        const opened = await openHome({ home: home.path, settings: settingsOf(flags), listen: false })
        await opened.close()
        const { did, url = null, rootKey } = opened.self
        const { secretPath } = opened.self.keyring
        if (secretPath !== undefined) note(secretNotice(secretPath))
        if (opened.settings.via !== undefined && !isLink(flags.via ?? ''))
          note(
            `It applies to the hub when it starts. To admit it, the hub's operator runs: anp-node hub admit ${rootKey}`,
          )
        print({ did, url, rootKey, home: home.path, secretPath }, () => fields({ did, url, home: home.path }))
      }),
    )
}
