import type { Command } from 'commander'
import { duration, type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { counted, printable, table } from '../print.ts'
import { roleText, spaceText } from '../space-text.ts'

const period = (text: string): string => (text === 'forever' ? text : duration(text))

export function addSpace(program: Command): void {
  const space = program
    .command('space')
    .description('list and show spaces, set how long they keep things, and remove copies')
  withPageFlags(
    space.command('list').description('list the spaces; the first write to a name makes one'),
  ).action(
    action(async ({ client, print }, flags: PageFlags) => {
      print(await readPages(flags, client.spaces.list), (page) =>
        table(
          page,
          'There are no spaces.',
          ['NAME', 'ROLE', 'COMMITS', 'SCHEMA', 'KEEPS RECORDS', 'HISTORY', 'HEAD'],
          (one) => [
            one.name,
            roleText(one),
            one.seq + 1,
            one.schema,
            // What a copy keeps is its writer's to say.
            ...(one.role === 'writer' ? [one.retain.records, one.retain.history] : ['', '']),
            one.head,
          ],
        ),
      )
    }),
  )
  space
    .command('show <space>')
    .description('show who writes a space, and how far its copying or its handoff is')
    .action(
      action(async ({ client, print }, name: string) =>
        print(await client.spaces.show({ space: name }), spaceText),
      ),
    )
  space
    .command('remove <space>')
    .description("stop following a space that another node writes, and erase this node's copy")
    .option('--yes', 'needed where this node wrote it before a handoff')
    .action(
      action(async ({ client, print }, name: string, flags: { yes?: boolean }) =>
        print(
          await client.spaces.remove({ ...flags, space: name }),
          (removed) => `erased ${printable(removed.name)}`,
        ),
      ),
    )
  space
    .command('retain <space>')
    .description(
      'set how long a space keeps things; if that would erase any at once, it is only previewed until you add --yes',
    )
    .option(
      '--records <duration>',
      'forget memory, evidence and feedback this long after their last change, or "forever"',
      period,
    )
    .option('--history <duration>', 'erase a revision this long after the next one, or "forever"', period)
    .option('--yes', 'do it')
    .action(
      action(
        async (
          { client, print },
          name: string,
          flags: { records?: string; history?: string; yes?: boolean },
        ) => {
          print(
            await client.spaces.retain({ ...flags, space: name }),
            ({ preview, records, history, due }) => {
              const what = `${counted(due.records, 'record')} and ${counted(due.revisions, 'earlier revision')}`
              if (preview) return `Nothing has changed. This would erase ${what} at once: add --yes to do it.`
              return `records are kept ${records}, and history ${history}${due.records + due.revisions > 0 ? `; erased ${what}` : ''}`
            },
          )
        },
      ),
    )
}
