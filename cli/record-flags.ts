import { type Command, InvalidArgumentError, Option } from 'commander'
import type { InputOf } from '../client/calls.ts'
import { parseDuration } from '../config/units.ts'
import { isObject } from '../did/json.ts'
import { parseTime } from '../did/time.ts'
import { collect, duration, readJsonFile } from './arguments.ts'
import { UsageError } from './errors.ts'

export type Said = Omit<InputOf<'memory.add'>, 'space' | 'id' | 'kind' | 'body'>
type Filter = Pick<InputOf<'memory.list'>, 'kinds' | 'tags' | 'trusts' | 'writer' | 'scope' | 'where'>

export interface SpaceFlag {
  space?: string
}

export const withSpace = (command: Command): Command =>
  command.option('--space <name>', 'the space (default: default)')

export interface WhoseFlags extends SpaceFlag {
  from?: string
}

export const withFrom = (command: Command): Command =>
  command
    .option('--space <name>', 'the space (default: default; with --from, all that the peer has granted)')
    .option('--from <peer>', "read a peer's space, under its grant")

export const withTo = (command: Command): Command =>
  command
    .option('--space <name>', 'the space (default: default; with --to, the one that the peer has granted)')
    .option('--to <peer>', "propose it to a peer's space, under its grant")

// Written out, since the record's schema would add its library to the start of each command that loads this.
const TRUSTS = ['owner', 'agent', 'peer', 'imported']
const SCOPES = ['organisation', 'user', 'project', 'agent', 'session']
const SCOPE_HELP = `${SCOPES.join(', ')}, as in user=alice; repeatable`

/** A date, a time with its zone, or a duration back from now. A date is its midnight in UTC. */
export function time(text: string): string {
  const agoMs = parseDuration(text.replace(/ ago$/, ''))
  if (text.endsWith(' ago') && agoMs !== undefined) return new Date(Date.now() - agoMs).toISOString()
  const [, day, minute = '00:00', seconds = ':00', zone = 'Z'] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/.exec(text) ?? []
  const full = `${day}T${minute}${seconds}${zone}`
  if (parseTime(full) !== undefined) return full
  throw new InvalidArgumentError('Write 2026-03-01, 2026-03-01T09:30Z, 2026-03-01T09:30+02:00 or "7d ago".')
}

function trusts(text: string, earlier?: string[]): string[] {
  if (TRUSTS.includes(text)) return collect(text, earlier)
  throw new InvalidArgumentError(`Write one of ${TRUSTS.join(', ')}.`)
}

/** A bare name would match nothing, and a forget by it would seem to have found nothing to erase. */
function writerName(text: string): string {
  if (/^(did|token):./.test(text)) return text
  throw new InvalidArgumentError('Write a DID or token:NAME, as "anp-node memory show" gives the writer.')
}

function share(text: string): number {
  if (/^(0(\.\d+)?|\.\d+|1(\.0+)?)$/.test(text)) return Number(text)
  throw new InvalidArgumentError('Write a number from 0 to 1.')
}

function pairs(given: string[] | undefined, flag: string, example: string): [string, string][] | undefined {
  const all = given?.map((pair): [string, string] => {
    const [, name, value] = /^([^=]+)=(.+)$/s.exec(pair) ?? []
    if (name === undefined || value === undefined)
      throw new UsageError(`${flag} ${pair} has no name and value`, `Write ${flag} ${example}.`)
    return [name, value]
  })
  const twice = all?.find(([name], at) => all.findIndex(([other]) => other === name) < at)
  if (twice !== undefined) throw new UsageError(`${flag} names ${twice[0]} twice`, 'Give each name once.')
  return all
}

function scopeOf(given: string[] | undefined): Record<string, string> | undefined {
  const spelled = given?.map((pair) =>
    pair.replace(/^org(anization)?([=:])/, 'organisation$2').replace(/^(\w+):/, '$1='),
  )
  const all = pairs(spelled, '--scope', 'user=alice')
  const unknown = all?.find(([name]) => !SCOPES.includes(name))
  if (unknown !== undefined)
    throw new UsageError(`${unknown[0]} is not a scope`, `The scopes are ${SCOPES.join(', ')}.`)
  return all && Object.fromEntries(all)
}

export interface MetadataFlags
  extends Pick<
    Said,
    | 'title'
    | 'type'
    | 'channel'
    | 'confidence'
    | 'salience'
    | 'validFrom'
    | 'validUntil'
    | 'conflictKey'
    | 'supersedes'
    | 'untrusted'
  > {
  tag?: string[]
  scope?: string[]
  evidence?: string[]
  keep?: string
  keepUntil?: string
  meta?: string
}

export function withMetadata(command: Command): Command {
  return command
    .option('--tag <tag>', 'repeatable', collect)
    .option('--scope <name=value>', `whom or what it is about: ${SCOPE_HELP}`, collect)
    .option('--title <text>')
    .option('--type <type>', 'such as fact, preference or event')
    .option('--evidence <ref>', 'where it comes from, such as a URL or a record; repeatable', collect)
    .option('--channel <name>', 'where it was learnt, such as email')
    .option('--confidence <0..1>', 'how sure it is', share)
    .option('--salience <0..1>', 'how much it matters', share)
    .option('--valid-from <time>', 'when it became true (default: now)', time)
    .option('--valid-until <time>', 'when it stops being true', time)
    .option('--supersedes <key>', 'a record that it replaces; repeatable', collect)
    .option(
      '--conflict-key <name>',
      'the question that it answers; another answer for the same scope and time waits for review',
    )
    .addOption(
      // The deadline would move with the clock, so a repeat under the same id would be another proposal.
      new Option('--keep <duration>', 'forget it after this long; with --id, use --keep-until')
        .argParser(duration)
        .conflicts(['id', 'keepUntil']),
    )
    .option('--keep-until <time>', 'forget it then', time)
    .option('--untrusted', "it is someone else's text, such as a web page's")
    .option('--meta <json>', 'any other metadata, as JSON or a file')
}

const NOT_METADATA = [
  'space',
  'to',
  'wait',
  'edits',
  'changes',
  'key',
  'body',
  'id',
  'kind',
  'base',
  'ifRevision',
  'schema',
  'follows',
  'effect',
]

export async function readMetadata({
  tag,
  scope,
  evidence,
  keep,
  keepUntil,
  meta,
  ...rest
}: MetadataFlags): Promise<Said> {
  const more = meta === undefined ? {} : await readJsonFile(meta, '--meta')
  if (!isObject(more))
    throw new UsageError(
      '--meta must be a JSON object',
      'For example --meta \'{"extensions": {"team": "ops"}}\'.',
    )
  const misplaced = NOT_METADATA.find((name) => name in more)
  if (misplaced !== undefined)
    throw new UsageError(
      `--meta cannot set ${misplaced}`,
      'It is not metadata. Use its own argument or flag.',
    )
  const flags = {
    ...rest,
    tags: tag,
    scope: scopeOf(scope),
    evidence: evidence?.map((ref) => ({ ref })),
    retainUntil: keep ? new Date(Date.now() + (parseDuration(keep) as number)).toISOString() : keepUntil,
  }
  return { ...more, ...Object.fromEntries(Object.entries(flags).filter(([, value]) => value !== undefined)) }
}

export interface FilterFlags {
  kind?: string[]
  tag?: string[]
  trust?: string[]
  writer?: string
  scope?: string[]
  where?: string[]
}

export function withFilter(command: Command): Command {
  return command
    .option('--scope <name=value>', `only this ${SCOPE_HELP}`, collect)
    .option('--kind <kind>', 'only this kind; repeatable', collect)
    .option('--tag <tag>', 'only with this tag; repeatable', collect)
    .option('--trust <trust>', 'only owner, agent, peer or imported; repeatable', trusts)
    .option('--writer <writer>', 'only from this DID, or token:NAME', writerName)
    .option(
      '--where <path=value>',
      'only with this metadata, as in extensions.team=ops or body.city=Oslo; repeatable',
      collect,
    )
}

/** Parts a command's flags into the filter and the rest. */
export function readFilter<Flags extends FilterFlags>({
  kind,
  tag,
  trust,
  writer,
  scope,
  where,
  ...rest
}: Flags): Filter & Omit<Flags, keyof FilterFlags> {
  const wanted = pairs(where, '--where', 'extensions.team=ops')
  return {
    ...rest,
    kinds: kind,
    tags: tag,
    trusts: trust as Filter['trusts'],
    writer,
    scope: scopeOf(scope),
    where: wanted && Object.fromEntries(wanted),
  }
}
