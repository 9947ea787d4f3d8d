import type { Command } from 'commander'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import { collect, duration } from '../arguments.ts'
import { toHtml, toJunit, toText } from '../conformance-report.ts'
import { action } from '../context.ts'
import { writeWhole } from '../out-file.ts'
import { note } from '../print.ts'

type Report = OutputOf<'conformance.run'>

interface Flags extends Pick<InputOf<'conformance.run'>, 'offer' | 'space' | 'patience'> {
  html?: string
  junit?: string
  profile?: string[]
}

/** The file is opened first, so that a path which cannot be written does not cost a run. */
function saving(
  path: string | undefined,
  render: (report: Report) => string,
  run: () => Promise<Report>,
): Promise<Report> {
  if (path === undefined) return run()
  return writeWhole(path, async (write) => {
    const report = await run()
    await write(render(report))
    return report
  })
}

export function addConformance(program: Command): void {
  program
    .command('conformance <peer>')
    .summary('check any ANP or A2A implementation from outside')
    .description(
      "Checks a peer (a DID, a saved name, or the URL of a node, an ad.json or an agent card) against ANP, A2A and anp-node's profiles. It runs only the offer, and writes only in the space, that were set aside for it. It exits 1 if a check fails, or none passes.",
    )
    .option(
      '--profile <name>',
      'only identity, description, auth, core, negotiation, tasks, credentials, spaces or a2a; repeatable',
      collect,
    )
    .option('--html <file>', 'also write the report as one page')
    .option('--junit <file>', 'also write it as JUnit XML')
    .option('--offer <name>', 'the free offer that it may run (default: conformance)')
    .option('--space <name>', 'the granted space that it may write in (default: conformance)')
    .option(
      '--patience <duration>',
      'how long a revoked credential may still be accepted (default: 75s)',
      duration,
    )
    .action(
      action(
        async (
          { client, print, json },
          peer: string,
          { html, junit, profile, offer, space, patience }: Flags,
        ) => {
          const profiles = profile?.flatMap((one) => one.split(',')) as InputOf<'conformance.run'>['profiles']
          const slow = setTimeout(
            () => json || note('Still checking. A revocation may take a minute to reach the peer.'),
            15_000,
          )
          const run = (): Promise<Report> =>
            client.conformance.run({ peer, profiles, offer, space, patience })
          const report = await saving(html, toHtml, () => saving(junit, toJunit, run)).finally(() =>
            clearTimeout(slow),
          )
          if (!report.ok) process.exitCode = 1
          print(report, toText)
        },
      ),
    )
}
