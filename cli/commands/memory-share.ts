import type { Command } from 'commander'
import { advise } from '../advice.ts'
import { collect, duration, readPages } from '../arguments.ts'
import { action } from '../context.ts'
import { CliError, printProblem, UsageError } from '../errors.ts'
import {
  actions,
  grantText,
  noteDelivery,
  previewText,
  readTerms,
  type TermFlags,
  withTerms,
} from '../grant-text.ts'
import { note, printable } from '../print.ts'
import { PROGRESS_WAIT, showProgress, untilCopied } from '../space-text.ts'

// A rule's answer comes sooner than this, and needs no word of waiting.
const QUIET_MS = 1000

export function addSharing(memory: Command): void {
  withTerms(memory.command('share <space> [peer]'), 'read', '7d')
    .summary('let a peer use a space, until that expires or is revoked')
    .description(
      'Grants a peer the use of one space, and says whether the peer took the grant. "anp-node grant revoke" takes it back. A peer that does not conform can keep what it has read.',
    )
    .option('--purpose <text>', 'what it is for')
    .option('--preview', 'grant nothing, and list what the peer would see')
    .addHelpText(
      'after',
      '\nExample:\n  anp-node memory share projects/apollo partner --can read,write --for 1d',
    )
    .action(
      action(
        async (
          { client, print },
          space: string,
          peer: string | undefined,
          { preview, ...flags }: TermFlags & { preview?: boolean },
        ) => {
          if (preview) {
            const seen = await readPages({ limit: Number.POSITIVE_INFINITY }, (page) =>
              client.grants.preview({ space, ...page }),
            )
            return print({ space, ...seen }, (page) => previewText(page, flags.can))
          }
          if (peer === undefined)
            throw new UsageError('a peer is needed', 'Write: anp-node memory share SPACE PEER')
          const grant = await client.memory.share({ ...(await readTerms(flags)), space, peer })
          print(grant, grantText)
          noteDelivery(grant)
        },
      ),
    )
  memory
    .command('request <peer> <space>')
    .summary('ask a peer for the use of a space')
    .description(
      "Asks a peer for a grant. A rule there answers at once, or else the request waits for the peer's operator. Run it again to learn the answer. It exits 1 if the request is denied, or is still unanswered after --wait.",
    )
    .requiredOption('--purpose <text>', "what it is for, which the peer's operator reads")
    .option('--can <actions>', 'some of read,export,write,forget,delegate (default: read)', actions)
    .option('--for <duration>', 'how long the grant should last (default: up to the peer)', duration)
    .option(
      '--credential <id>',
      "a held credential to show; those that the peer's rules ask for go by themselves",
      collect,
    )
    .option('--wait <duration>', 'wait this long for the answer', duration)
    .action(
      action(
        async (
          { client, print, json },
          peer: string,
          space: string,
          {
            credential,
            ...flags
          }: Omit<TermFlags, 'require'> & { purpose: string; credential?: string[]; wait?: string },
        ) => {
          const terms = await readTerms(flags)
          const waiting =
            flags.wait &&
            setTimeout(note, QUIET_MS, `waiting up to ${flags.wait} for the peer's operator to answer`)
          const answer = await client.memory
            .request({ ...terms, peer, space, credentials: credential })
            .finally(() => clearTimeout(waiting))
          print(answer, grantText)
          if (answer.state === 'requested')
            note(`It waits for the peer's operator, who runs: anp-node grant approve ${answer.id}`)
          // Whoever waits means to use the grant next, so a script must stop here without one.
          if (answer.state === 'active' || (answer.state === 'requested' && flags.wait === undefined)) return
          process.exitCode = 1
          if (json || answer.state === 'requested') return
          printProblem({
            code: 'forbidden',
            message: `the request is ${answer.state}`,
            hint: "The peer's operator can still share the space by hand.",
          })
        },
      ),
    )
  memory
    .command('follow <peer> [space]')
    .summary("keep a verified copy of a peer's space")
    .description(
      "Copies a peer's space under a grant with the action export, verifying every commit, and returns once the copy has caught up. The node then keeps it current, reads from it while the peer is away, and erases it when the grant ends.",
    )
    .option('--as <name>', 'its name here')
    .option('--detach', 'return at once; "anp-node space show" says how far it is')
    .action(
      action(
        async (
          context,
          peer: string,
          space: string | undefined,
          { as, detach }: { as?: string; detach?: boolean },
        ) => {
          const first = await context.client.memory.follow({
            peer,
            space,
            as,
            wait: detach ? undefined : PROGRESS_WAIT,
          })
          const view = detach ? first : await showProgress(context, first, untilCopied())
          const { name, seq, writer, copy } = view
          if (copy?.state === 'failed' && copy.error !== undefined) {
            const { code, message, hint } = copy.error
            const kept = `The copy ${name} keeps what it has verified, and the node goes on trying. "anp-node space remove ${name}" stops that.`
            throw new CliError(code, message, hint ?? kept)
          }
          context.print(view, () =>
            printable(
              `following the space ${copy?.space} of ${writer}${copy?.space === name ? '' : ` as ${name}`}${detach ? '' : `, at commit ${seq}`}`,
            ),
          )
          if (!detach) note(advise(`Read it with "anp-node memory search QUERY --space ${name}".`))
        },
      ),
    )
}
