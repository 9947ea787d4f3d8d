import { type Command, InvalidArgumentError } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { columns, fields, printable, table } from '../print.ts'

type Standing = OutputOf<'reputation.show'>

const PARTS: Record<Standing['parts'][number]['of'], string> = {
  prior: 'what anyone starts with',
  tasks: "this node's tasks",
  scores: "this node's ratings",
  raters: 'trusted raters',
}

function groundText({ why, rule }: Standing['raters'][number]): string {
  return why === 'saved' ? 'a saved peer' : `${why === 'member' ? 'a fellow member' : 'your rule'}: ${rule}`
}

function standingText({ did, name, value, reasons, parts, raters }: Standing): string {
  const head = fields({ peer: did, name, score: `${value.toFixed(2)} (from 0 to 1; 0.5 is unknown)` })
  const weighed = parts.map(({ of, worth, weight }) => [PARTS[of], worth.toFixed(2), weight])
  const voices = raters.map((one) => [one.name ?? one.did, one.scores.join(' '), groundText(one)])
  return [
    head,
    reasons.map(printable).join('\n'),
    ...(parts.length === 1 ? [] : [columns([['THE MEAN OF', 'WORTH', 'WEIGHT'], ...weighed])]),
    ...(voices.length === 0 ? [] : [columns([['RATER', 'SCORES', 'COUNTS AS'], ...voices])]),
  ].join('\n\n')
}

function ratedText(rated: OutputOf<'tasks.rate'>): string {
  const { worker, score, replaced, reason, credentials, directories } = rated
  const head = `rated ${worker} ${score} out of 5${replaced === undefined ? '' : `, in place of ${replaced}`}`
  const lines =
    reason === undefined
      ? [
          'It is public: both DIDs, how and when the task ended, and the score. What the task was is not.',
          ...credentials.map(
            ({ type, issuer }) =>
              `So is this node's whole ${type} credential from ${issuer}, by which others count it.`,
          ),
          ...directories.map(({ did, state, error }) => {
            const said = {
              delivered: 'delivered to',
              waiting: 'stored, and on its way to',
              refused: 'refused by',
            }
            return `${said[state]} ${did}${error === undefined ? '' : `: ${error.message} (${error.code})`}`
          }),
        ]
      : [`It counts on this node only, and is not published: ${reason}.`]
  return [head, ...lines].map(printable).join('\n')
}

function readScore(text: string): number {
  if (/^[1-5]$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Give a whole number from 1 (bad) to 5 (good).')
}

export function addRate(task: Command): void {
  task
    .command('rate')
    .argument('<id>')
    .argument('<score>', 'from 1 (bad) to 5 (good)', readScore)
    .description(
      "rate a finished task, and publish that at this node's directories; rating again replaces it",
    )
    .option('--private', "keep it for this node's own use")
    .option(
      '--no-credential',
      'publish no credential with it; those who trust raters by credential then ignore it',
    )
    .action(
      action(
        async (
          { client, print },
          id: string,
          score: number,
          flags: { private?: true; credential: boolean },
        ) => print(await client.tasks.rate({ ...flags, id, score }), ratedText),
      ),
    )
}

export function addReputation(program: Command): void {
  const reputation = program
    .command('reputation')
    .description('see how peers have done, and say whose ratings count')
  reputation
    .command('show <peer>')
    .description("a peer's score, with who counted and why")
    .action(
      action(async ({ client, print }, peer: string) =>
        print(await client.reputation.show({ peer }), standingText),
      ),
    )
  withPageFlags(reputation.command('list').description('list the peers that this node has hired')).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.reputation.list), (page) =>
        table(
          page,
          'This node has hired nobody yet. "anp-node reputation show PEER" gives the score of anyone.',
          ['SCORE', 'COMPLETED', 'LATE', 'FAILED', 'INVALID', 'RATERS', 'PEER'],
          ({ value, own, raters, name, did }) => [
            value.toFixed(2),
            own.completed,
            own.late,
            own.failed,
            own.invalid,
            raters.length,
            name ?? did,
          ],
        ),
      )
    }),
  )
  reputation
    .command('trust <who>')
    .description('count the ratings of a peer, a domain: or a credential:')
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.reputation.trust({ who }), ({ rule }) => printable(`ratings by ${rule} count`)),
      ),
    )
  reputation
    .command('untrust <who>')
    .description('remove such a rule')
    .action(
      action(async ({ client, print }, who: string) =>
        print(await client.reputation.untrust({ who }), ({ rule }) => printable(`removed ${rule}`)),
      ),
    )
  withPageFlags(
    reputation.command('raters').description('list whose ratings count, besides the saved peers'),
  ).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.reputation.raters), (page) =>
        table(page, 'Only the ratings of saved peers count.', ['WHO', 'WHY'], ({ rule, why }) => [
          rule,
          why === 'member' ? 'fellow members' : 'added with "reputation trust"',
        ]),
      )
    }),
  )
}
