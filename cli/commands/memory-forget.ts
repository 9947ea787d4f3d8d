import { type Command, Option } from 'commander'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import { duration, readPages } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { CliError, UsageError } from '../errors.ts'
import { columns, counted, printable } from '../print.ts'
import { type FilterFlags, readFilter, type SpaceFlag, withFilter, withTo } from '../record-flags.ts'

type Flags = SpaceFlag &
  FilterFlags &
  Pick<InputOf<'memory.forget'>, 'olderThan' | 'reason' | 'yes' | 'to'> & { allSpaces?: boolean }
type Forgotten = OutputOf<'memory.forget'>

const MAX_SHOWN = 20

export function addForget(memory: Command): void {
  withFilter(withTo(memory.command('forget [key...]')))
    .summary('erase records with all their revisions, for good')
    .description(
      'Erases records of one space with all their revisions from every file of the home. Their keys can never be used again. One key is forgotten at once; anything more is only previewed until you add --yes.',
    )
    .option('--older-than <duration>', 'only those that have not changed for this long', duration)
    .addOption(
      new Option('--reason <reason>', 'for the tombstone (default: user_request)').choices([
        'user_request',
        'legal',
        'retention_expiry',
        'error',
      ]),
    )
    .addOption(new Option('--all-spaces', 'apply the filter to every space').conflicts(['space', 'to']))
    .option('--yes', 'do it')
    .addHelpText(
      'after',
      '\nExamples:\n  anp-node memory forget --scope user=alice --yes\n  anp-node memory forget --writer token:crawler',
    )
    .action(
      action(async (context, keys: string[], { allSpaces, ...flags }: Flags) => {
        const { space = 'default', to, reason: _reason, yes: _yes, ...choice } = flags
        if (keys.length === 0 && Object.keys(choice).length === 0) {
          throw new UsageError(
            'nothing says what to forget',
            'Give a key, --scope, --writer or --older-than.',
          )
        }
        if (allSpaces && keys.length > 0)
          throw new UsageError('a key belongs to one space', 'Name it with --space.')
        const wanted = { ...readFilter(flags), keys: keys.length === 0 ? undefined : keys }
        if (allSpaces) return forgetEverywhere(context, wanted)
        const result = await context.client.memory.forget(wanted)
        if (result.queued !== undefined) {
          const hint = `It is stored, and is sent until it is answered. See "anp-node state sent ${result.queued}".`
          throw new CliError(
            'unreachable',
            'the peer has not answered yet, so nothing is known to be forgotten',
            hint,
          )
        }
        if (to !== undefined) return context.print(result, () => forgetText(result, "the peer's space"))
        const beyondReach = ['other spaces (see --all-spaces)', ...result.beyondReach]
        context.print(result, () => forgetText({ ...result, beyondReach }, `the space ${space}`))
      }),
    )
  memory
    .command('gc')
    .description(
      'erase now what is past its retention, and uploads that no record names; the node also does this by itself',
    )
    .option('--space <name>', '(default: every space)')
    .option('--yes', 'do it, and do not only preview')
    .action(
      action(async ({ client, print }, flags: SpaceFlag & { yes?: boolean }) => {
        print(await client.memory.gc(flags), ({ preview, records, revisions, uploads, uploadBytes }) => {
          const what = `${counted(records, 'record')}, ${counted(revisions, 'earlier revision')} and ${counted(uploads, 'upload')} (${uploadBytes} bytes)`
          if (records + revisions + uploads === 0) return 'Nothing is due.'
          return preview ? `This would erase ${what}. Add --yes to do it.` : `erased ${what}`
        })
      }),
    )
}

async function forgetEverywhere({ client, print }: Context, wanted: InputOf<'memory.forget'>): Promise<void> {
  const { items: spaces } = await readPages({ limit: Number.POSITIVE_INFINITY }, client.spaces.list)
  const items: (Forgotten['items'][number] & { space: string })[] = []
  const all: Forgotten = {
    preview: !wanted.yes,
    count: 0,
    items,
    reviews: [],
    revived: [],
    addedTo: [],
    beyondReach: [],
  }
  for (const { name: space } of spaces.filter(({ role }) => role === 'writer')) {
    const one = await client.memory.forget({ ...wanted, space })
    items.push(...one.items.map((item) => ({ ...item, space })))
    all.count += one.count
    all.reviews.push(...one.reviews)
    for (const list of ['revived', 'addedTo'] as const)
      all[list].push(...one[list].map((key) => `${space}: ${key}`))
    all.beyondReach = one.beyondReach
  }
  for (const { name, role, writer } of spaces)
    if (role !== 'writer')
      all.beyondReach.push(`the copy ${name}, which only ${writer} changes (see "anp-node space remove")`)
  const named = items.map((item) => ({ ...item, key: `${item.space}: ${item.key}` }))
  print(all, () => forgetText({ ...all, items: named }, 'all spaces'))
}

function keyList(heading: string, keys: string[]): string[] {
  const more = keys.length > MAX_SHOWN ? ['and more, which --json lists'] : []
  return keys.length === 0
    ? []
    : [heading, ...[...keys.slice(0, MAX_SHOWN), ...more].map((key) => `  ${printable(key)}`)]
}

function forgetText(result: Forgotten, where: string): string {
  return [
    ...keyList(`No longer superseded${result.preview ? ' then' : ''}:`, result.revived),
    ...keyList(
      "Others' records stay, with the tags or evidence that this writer added to them:",
      result.addedTo,
    ),
    verdictText(result, where),
  ].join('\n')
}

/** It names the space, since a source or a person may also be in others, where nothing was looked for. */
function verdictText({ preview, count, items, reviews, beyondReach }: Forgotten, where: string): string {
  const what =
    counted(count, 'record') +
    (reviews.length === 0 ? '' : ` and ${counted(reviews.length, 'quarantined proposal')}`) +
    ` in ${where}`
  if (count + reviews.length === 0) return `Nothing in ${where} matches, or it has been forgotten already.`
  if (!preview)
    return [`forgot ${what}. This does not reach:`, ...beyondReach.map((one) => `  ${printable(one)}`)].join(
      '\n',
    )
  const rows = items
    .slice(0, MAX_SHOWN)
    .map(({ key, preview: text, hasOthers }) => [
      key,
      hasOthers ? '(with revisions that do not match)' : '',
      text,
    ])
  const more = count > MAX_SHOWN ? [`and ${count - MAX_SHOWN} more`] : []
  return [columns(rows), ...more, `Nothing has changed. Add --yes to forget ${what} for good.`]
    .filter(Boolean)
    .join('\n')
}
