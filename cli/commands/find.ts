import type { Command } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { formatDuration } from '../../config/units.ts'
import { advise } from '../advice.ts'
import { collect } from '../arguments.ts'
import { action } from '../context.ts'
import { note, priceText, printable } from '../print.ts'

type Found = OutputOf<'agents.find'>

export interface SearchFlags {
  capability?: string
  tag?: string[]
  directory?: string[]
}

interface Flags extends SearchFlags {
  maxPrice?: string
  require?: string[]
  limit?: string
}

const MAX_SHOWN_LENGTH = 160

/** `only` says when they apply, where that is not always. */
export function withSearchFlags(command: Command, only = ''): Command {
  return command
    .option('--capability <name>', `${only}only offers of exactly this name`)
    .option('--tag <tag>', `${only}only offers with this tag; repeatable`, collect)
    .option('--directory <peer>', `${only}ask this directory, and not those joined; repeatable`, collect)
}

const brief = (text: string): string =>
  text.length > MAX_SHOWN_LENGTH ? `${text.slice(0, MAX_SHOWN_LENGTH).toWellFormed()}…` : text

/** What this node vouches for comes first on each line, so that an agent's own words cannot pass for it. */
function itemText(item: Found['items'][number]): string {
  const { did, capability, price, deadline, reputation, evidence } = item
  const head = item.signed
    ? `${capability}  ${priceText(price ?? '')}, within ${formatDuration(Number(deadline?.slice(2, -1)) * 1000)}`
    : `UNSIGNED, only a directory's word  ${brief(capability ?? '')}`
  const lines = [
    did !== null && `did         ${did}`,
    evidence.url !== undefined && `crawled at  ${brief(evidence.url)}`,
    `says        ${brief([item.name, item.description].filter(Boolean).join(': '))}`,
    reputation !== undefined && `reputation  ${reputation.value.toFixed(2)}  ${reputation.reasons.join(' ')}`,
    ...evidence.credentials.map(({ rule }) => `proved      ${rule}`),
  ]
  return [head, ...lines.flatMap((line) => (line ? [`  ${line}`] : []))]
    .map((line) => printable(line).trimEnd())
    .join('\n')
}

function tell({ directories, dropped, unproven, unasked, beyondReach }: Found): void {
  for (const { directory, error } of directories)
    if (error) note(`the directory ${directory} did not answer: ${error.message}`)
  for (const { directory, did, message } of dropped)
    note(`dropped what ${directory} gave${did === undefined ? '' : ` for ${did}`}: ${message}`)
  // To hold no such credential is the usual reason for being left out, and no news.
  for (const { did, code, message } of unproven)
    if (code !== 'credential_required') note(`left out ${did}: ${message}`)
  if (unasked) note(`${unasked} more matched, and were not asked for the credential; narrow the search`)
  if (beyondReach)
    note(
      advise(`left out ${beyondReach} that this token may not reach; see --peer of "anp-node token create"`),
    )
}

export function addFind(program: Command): void {
  withSearchFlags(program.command('find [query...]'))
    .summary('search the directories for agents')
    .description(
      'Asks all the directories that this node has joined, verifies each listing against the DID document of its agent, and shows the best offers first.',
    )
    .option('--max-price <price>', 'only offers that are free or within this, such as "0.05 USD"')
    .option(
      '--require <who>',
      'what the agent must prove to be, such as credential:Audited@ISSUER; repeatable',
      collect,
    )
    .option('--limit <count>', 'how many to show, up to 100 (default: 20)')
    .addHelpText(
      'after',
      '\nExamples:\n  anp-node find translate to French --max-price "0.05 USD"\n  anp-node find --tag legal --directory https://directory.example',
    )
    .action(
      action(async ({ client, json, print }, words: string[], { tag, directory, ...flags }: Flags) => {
        const query = words.length === 0 ? undefined : words.join(' ')
        const found = await client.agents.find({ ...flags, query, tags: tag, directories: directory })
        if (!json) tell(found)
        print(found, ({ items }) => items.map(itemText).join('\n\n') || 'Nothing was found.')
      }),
    )
}
