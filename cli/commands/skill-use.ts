// What surrounds the candidates of `role` and `skill`: gates, feedback, history and compiling.
import { resolve } from 'node:path'
import { type Command, Option } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { advise } from '../advice.ts'
import { type PageFlags, readPages, readText, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { UsageError } from '../errors.ts'
import { counted, note, printable, printableLines, table } from '../print.ts'
import { type SpaceFlag, withSpace } from '../record-flags.ts'
import { historyText, reviewHint } from '../record-text.ts'

export type Kind = 'role' | 'skill'

const gatesText = (kind: Kind, items: OutputOf<'gates.set'>[]): string =>
  table(
    { items },
    advise(`No gates are set. Set some with "anp-node ${kind} gates NAME --set FILE".`),
    ['FOR', 'SPACE', 'VALIDATION', 'REPLAY'],
    ({ key, space, gates: { validate, replay } }) => [
      key,
      space,
      validate.map((argv) => argv.join(' ')).join('; ') || 'none',
      replay
        ? `${counted(replay.cases.length, 'case')}, threshold ${replay.threshold}: ${replay.command.join(' ')}`
        : 'none',
    ],
  )

export function addSkillUse(group: Command, kind: Kind): void {
  withSpace(group.command('gates [name]'))
    .description(`list or set what candidates must pass; the name '*' is every ${kind}`)
    .option('--set <file>', 'take the commands and the replay suite from a YAML or JSON file')
    .addOption(new Option('--remove', 'remove them').conflicts('set'))
    .action(
      action(
        async (
          { client, print },
          name: string | undefined,
          { space, set, remove }: SpaceFlag & { set?: string; remove?: boolean },
        ) => {
          if (set === undefined && !remove) {
            const all = await readPages({ limit: Number.POSITIVE_INFINITY }, client.gates.list)
            const items = all.items.filter(
              (row) =>
                row.space === (space ?? row.space) &&
                (name === undefined
                  ? row.key.startsWith(`${kind}/`)
                  : [`${kind}/${name}`, `${kind}/*`].includes(row.key)),
            )
            return print({ items }, () => gatesText(kind, items))
          }
          if (name === undefined)
            throw new UsageError(`name the ${kind}`, `Or write '*', in quotes, for every ${kind}.`)
          if (set === undefined)
            return print(
              await client.gates.remove({ space, kind, name }),
              ({ key }) => `removed the gates of ${printable(key)}`,
            )
          const { setGates } = await import('../skills/gates-file.ts')
          print(await setGates(client, { space, kind, name }, set), (row) => gatesText(kind, [row]))
        },
      ),
    )
  withSpace(group.command('feedback <name> <text>'))
    .description('note what it should do, or keep doing, next time')
    .addOption(new Option('--rating <rating>', 'how it went').choices(['good', 'bad']))
    .action(
      action(
        async (
          { client, print },
          name: string,
          text: string,
          flags: SpaceFlag & { rating?: 'good' | 'bad' },
        ) => {
          const { key: about } = await client.skills.show({ space: flags.space, kind, name })
          const kept = await client.feedback.add({ ...flags, about, comment: await readText(text) })
          print(kept, ({ key, review }) => `${review === undefined ? 'kept' : 'quarantined'} ${key}`)
          if (kept.review !== undefined) note(advise(reviewHint(kept.review)))
        },
      ),
    )
  withPageFlags(withSpace(group.command('history <name>')))
    .description('show its revisions, and who wrote and approved each')
    .action(
      action(async ({ client, print }, name: string, { space, ...flags }: SpaceFlag & PageFlags) =>
        print(
          await readPages(flags, (page) => client.memory.history({ space, key: `${kind}/${name}`, ...page })),
          historyText,
        ),
      ),
    )
  withSpace(group.command('compile [name...]'))
    .description('print the active ones as text for a prompt, or write them as SKILL.md folders')
    .option('--out <dir>', 'a folder such as .claude/skills; what others put there stays')
    .option('--force', 'replace a compiled folder that has been changed since')
    .action(
      action(
        async (
          { client, print },
          given: string[],
          { space = 'default', out, force }: SpaceFlag & { out?: string; force?: boolean },
        ) => {
          const names = given.length === 0 ? undefined : given
          const compiled = await client.skills.compile({ space, kind, names })
          if (compiled.folders.length === 0) note(`Note: no ${kind} is active in ${space}.`)
          if (out === undefined) return print(compiled, ({ text }) => printableLines(text))
          const { writeFolders } = await import('../skills/folders.ts')
          const options = { owner: `the ${kind}s of ${space}`, isAll: names === undefined, force }
          print(await writeFolders(out, compiled.folders, options), ({ written, removed }) =>
            [
              ...written.map((name) => `wrote ${resolve(out, name)}`),
              ...removed.map((name) => `removed ${resolve(out, name)}`),
            ]
              .map(printable)
              .join('\n'),
          )
        },
      ),
    )
}
