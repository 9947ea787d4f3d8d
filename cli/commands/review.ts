import type { Command } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { fields, printable, spelledOut, table } from '../print.ts'
import type { SpaceFlag } from '../record-flags.ts'
import { indented, printDecision } from '../record-text.ts'

function reviewText({
  id,
  space,
  createdAt,
  writer,
  trust,
  reasons,
  changes,
}: OutputOf<'reviews.show'>): string {
  const diffs = changes.map(({ op, key, isStale, against, diff }) => {
    const notes = [
      against !== undefined && against !== key && `against ${against}`,
      isStale && 'changed since, so this can only be rejected',
    ]
    return `${printable([`${op} ${key}`, ...notes].filter(Boolean).join(', '))}\n${indented(spelledOut(diff))}`
  })
  const why = reasons.map(({ key, message }) => printable(`${key}: ${message}`)).join('\n')
  return [
    fields({ id, space, proposed: createdAt, writer, trust }),
    `Why it waits:\n${indented(why)}`,
    ...diffs,
  ].join('\n\n')
}

export function addReview(program: Command): void {
  const review = program.command('review').description('decide on quarantined changes')
  withPageFlags(review.command('list').description('list what waits, oldest first'))
    .option('--space <name>', '(default: every space)')
    .action(
      action(async ({ client, print }, { space, ...flags }: SpaceFlag & PageFlags) => {
        print(await readPages(flags, (page) => client.reviews.list({ space, ...page })), (page) =>
          table(
            page,
            'Nothing waits for review.',
            ['ID', 'SPACE', 'KEY', 'TRUST', 'WHY'],
            ({ id, space: name, keys, trust, reasons }) => [
              id,
              name,
              keys.length === 1 ? keys[0] : `${keys[0]}, and ${keys.length - 1} more`,
              trust,
              [...new Set(reasons.map(({ code, signal }) => signal ?? code))].join(', '),
            ],
          ),
        )
      }),
    )
  review
    .command('show <id>')
    .description('show its reasons and diffs')
    .action(
      action(async ({ client, print }, id: string) => print(await client.reviews.show({ id }), reviewText)),
    )
  review
    .command('approve <id>')
    .description('commit it; it keeps its writer and trust, and supersedes what it contradicts')
    .option('--keep-both', 'leave what it contradicts in force too')
    .option(
      '--override <reason>',
      'although a gate blocks its role or skill; the reason goes into the audit log',
    )
    .action(
      action(async (context, id: string, flags: { keepBoth?: boolean; override?: string }) =>
        printDecision(context, await context.client.reviews.approve({ ...flags, id })),
      ),
    )
  review
    .command('reject <id>')
    .description('drop it, and erase its contents')
    .action(
      action(async ({ client, print }, id: string) =>
        print(await client.reviews.reject({ id }), () => `rejected ${id}`),
      ),
    )
}
