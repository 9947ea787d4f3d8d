// `role` and `skill`, which differ only in their kind: making candidates and deciding on them.
import type { Command } from 'commander'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import { codeOf } from '../../did/refusal.ts'
import { advise } from '../advice.ts'
import { readPages, readText, wholeNumber } from '../arguments.ts'
import { action, type Context } from '../context.ts'
import { CliError, UsageError } from '../errors.ts'
import { printable } from '../print.ts'
import { type SpaceFlag, withSpace } from '../record-flags.ts'
import { printDecision } from '../record-text.ts'
import type { Source } from '../skills/read.ts'
import { candidateText, listText, skillText } from '../skills/text.ts'
import { addSkillUse, type Kind } from './skill-use.ts'

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/

interface SourceFlags {
  text?: string
  description?: string
}

const withSourceFlags = (command: Command): Command =>
  command
    .option('--text <text>', 'its instructions, in place of a source')
    .option('--description <text>', 'what it does and when to use it (default: from the source)')

async function sourceOf(path: string | undefined, { text, description }: SourceFlags): Promise<Source> {
  if ((path === undefined) === (text === undefined))
    throw new UsageError(
      'give exactly one of a source and --text',
      'A source is a folder with a SKILL.md, or a markdown file.',
    )
  const source =
    path === undefined
      ? { instructions: await readText(text as string) }
      : await (await import('../skills/read.ts')).readSource(path)
  return description === undefined ? source : { ...source, description }
}

async function fromPeer(
  { client }: Context,
  kind: Kind,
  name: string | undefined,
  from: string,
): Promise<Source> {
  if (name === undefined)
    throw new UsageError(
      `name the peer's ${kind}`,
      `For example "anp-node ${kind} propose NAME --from PEER".`,
    )
  const record = await client.state.get({ from, key: `${kind}/${name}` })
  const { kind: _kind, ...source } = (await import('../../protocol/skill.ts')).readSkill(record.key, record)
  return { files: {}, ...source }
}

/** An approval is of one content, so a name, which may have several candidates, never stands for an id. */
async function candidateOf(
  { client }: Context,
  kind: Kind,
  id: string,
): Promise<OutputOf<'candidates.show'>> {
  if (UUID.test(id)) return client.candidates.show({ id })
  const { items } = await client.candidates.list({ kind, limit: 1000 })
  const ids = items.flatMap((one) => (one.changes.some(({ key }) => key === `${kind}/${id}`) ? one.id : []))
  throw ids.length === 0
    ? new CliError(
        'not_found',
        `there is no such ${kind} or candidate: ${id}`,
        `See "anp-node ${kind} list".`,
      )
    : new CliError('not_found', `name the candidate for ${id} by its id`, `Waiting: ${ids.join(', ')}`)
}

function printProposed(
  { print }: Context,
  kind: Kind,
  proposed: Pick<OutputOf<'skills.propose'>, 'id' | 'key'>,
): void {
  print(
    proposed,
    ({ id, key }) =>
      `candidate ${id} for ${printable(key)}\n${advise(`Nothing changes until it is approved. See it with "anp-node ${kind} show ${id}".`)}`,
  )
}

function addProposing(group: Command, kind: Kind): void {
  withSourceFlags(withSpace(group.command('propose [source]')))
    .description('make a candidate of a folder with a SKILL.md, a markdown file, or - for standard input')
    .option('--name <name>', "(default: from its front matter, else the file's)")
    .option('--untrusted', "it is someone else's, and is marked as imported")
    .option('--from <peer>', `the source is the name of a ${kind} that this peer shares`)
    .action(
      action(
        async (
          context,
          path: string | undefined,
          flags: SourceFlags & SpaceFlag & { name?: string; untrusted?: boolean; from?: string },
        ) => {
          const { space, from, untrusted } = flags
          const source =
            from === undefined ? await sourceOf(path, flags) : await fromPeer(context, kind, path, from)
          const name = flags.name ?? source.name
          if (!name) throw new UsageError(`the ${kind} has no name`, 'Give one with --name.')
          const wanted: InputOf<'skills.propose'> = {
            ...source,
            description: flags.description ?? source.description,
            space,
            kind,
            name,
            untrusted: untrusted || from !== undefined,
          }
          printProposed(context, kind, await context.client.skills.propose(wanted))
        },
      ),
    )
  withSourceFlags(group.command('edit <id> [source]'))
    .description('replace a candidate with a new one, for which the gates must run again')
    .action(
      action(async (context, id: string, path: string | undefined, flags: SourceFlags) => {
        const source = await sourceOf(path, flags)
        const { space, changes } = await candidateOf(context, kind, id)
        const name = changes[0]?.key.replace(/^\w+\//, '') ?? ''
        printProposed(
          context,
          kind,
          await context.client.skills.propose({ ...source, space, kind, name, replaces: id }),
        )
      }),
    )
  withSpace(group.command('distill <name>'))
    .description('make a candidate of it and the feedback and traces that name it')
    .action(
      action(async (context, name: string, flags: SpaceFlag) =>
        printProposed(context, kind, await context.client.skills.distill({ ...flags, kind, name })),
      ),
    )
  withSpace(group.command('rollback <name>'))
    .description('make a candidate of an earlier revision')
    .option('--to <revision>', '(default: the one before the latest)', wholeNumber)
    .action(
      action(async (context, name: string, { space, to }: SpaceFlag & { to?: number }) =>
        printProposed(
          context,
          kind,
          await context.client.skills.rollback({ space, kind, name, revision: to }),
        ),
      ),
    )
  withSpace(group.command('remove <name>'))
    .description('make a candidate of its removal; its history stays')
    .action(
      action(async (context, name: string, { space }: SpaceFlag) => {
        const { key } = await context.client.skills.show({ space, kind, name })
        const outcome = await context.client.state.remove({ space, key })
        if (outcome.review === undefined) printDecision(context, outcome)
        else printProposed(context, kind, { id: outcome.review, key })
      }),
    )
}

function addDeciding(group: Command, kind: Kind): void {
  withSpace(group.command('list'))
    .description('list the active ones and the candidates')
    .action(
      action(async ({ client, print }, { space = 'default' }: SpaceFlag) => {
        const waiting = await readPages({ limit: Number.POSITIVE_INFINITY }, (page) =>
          client.candidates.list({ space, kind, ...page }),
        ).catch((error: unknown) => {
          // An agent's token sees only what is active.
          if (codeOf(error) !== 'forbidden') throw error
        })
        const { items } = await client.skills.list({ space, kind })
        print({ items, candidates: waiting?.items }, (all) => listText(kind, all))
      }),
    )
  withSpace(group.command('show <name-or-id>'))
    .description('show an active one, or a candidate with its diff and gates')
    .action(
      action(async (context, name: string, flags: SpaceFlag) => {
        const active = UUID.test(name)
          ? undefined
          : await context.client.skills.show({ ...flags, kind, name }).catch((error: unknown) => {
              if (codeOf(error) !== 'not_found') throw error
            })
        if (active !== undefined) context.print(active, skillText)
        else context.print(await candidateOf(context, kind, name), (one) => candidateText(kind, one, true))
      }),
    )
  group
    .command('check <id>')
    .description("run a candidate's validation and replay suite; exits 1 if it is blocked")
    .action(
      action(async (context, id: string) => {
        const { client, print } = context
        await candidateOf(context, kind, id)
        const candidate = await client.candidates.check({ id })
        if (!candidate.isReady) process.exitCode = 1
        print(candidate, () => candidateText(kind, candidate, false))
      }),
    )
  group
    .command('approve <id>')
    .description('make a candidate active')
    .option('--override <reason>', 'although a gate blocks it; the reason goes into the audit log')
    .action(
      action(async (context, id: string, flags: { override?: string }) => {
        const { changes } = await candidateOf(context, kind, id)
        if (changes.some(({ isStale }) => isStale))
          throw new CliError(
            'stale',
            `what ${id} would replace has changed since`,
            `Edit it with "anp-node ${kind} edit ${id} SOURCE", or reject it.`,
          )
        printDecision(context, await context.client.reviews.approve({ ...flags, id }))
      }),
    )
  group
    .command('reject <id>')
    .description('drop a candidate, and erase its contents')
    .action(
      action(async (context, id: string) => {
        await candidateOf(context, kind, id)
        context.print(await context.client.reviews.reject({ id }), () => `rejected ${id}`)
      }),
    )
}

export function addSkills(program: Command): void {
  const summaries = {
    role: "govern an agent's standing instructions",
    skill: 'govern what an agent knows how to do',
  }
  for (const kind of ['role', 'skill'] as const) {
    const group = program.command(kind).description(summaries[kind])
    addProposing(group, kind)
    addDeciding(group, kind)
    addSkillUse(group, kind)
  }
}
