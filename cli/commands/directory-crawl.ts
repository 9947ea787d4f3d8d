import type { Command } from 'commander'
import type { Calls } from '../../client/calls.ts'
import { advise } from '../advice.ts'
import { type PageFlags, readPages, withPageFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { counted, note, printable, table } from '../print.ts'

type Site = Awaited<ReturnType<Calls['directory']['crawl']>>

const agentsText = (count: number): string => counted(count, 'unsigned agent')

function crawlText({ url, state, agents, nextAt }: Site): string {
  if (state === 'crawling')
    return printable(`crawling ${url}; "anp-node directory crawls" shows when it is done`)
  const head = state === 'failing' ? 'the crawl broke off; keeping ' : ''
  return printable(`${head}${agentsText(agents)} from ${url}; the next crawl is at ${nextAt}`)
}

function noteTroubles({ url, skipped, reasons, error }: Site): void {
  for (const reason of reasons) note(`Skipped: ${reason}`)
  if (skipped > reasons.length) note(`Skipped ${skipped - reasons.length} more from ${url}`)
  if (error !== undefined) note(`Not read in full: ${error.message}`)
  if (error?.hint !== undefined) note(advise(error.hint))
}

export function addDirectoryCrawl(directory: Command): void {
  directory
    .command('crawl <domain>')
    .description("on a directory: show a domain's ANP agents in searches, as unsigned; or one ad.json's")
    .option('--wait <duration>', 'how long to wait for this crawl to end', '30s')
    .action(
      action(async ({ client, print }, domain: string, { wait }: { wait: string }) => {
        const site = await client.directory.crawl({ domain, wait })
        print(site, crawlText)
        noteTroubles(site)
        if (site.state === 'failing') process.exitCode = 1
      }),
    )
  withPageFlags(
    directory.command('crawls').description('on a directory: list the domains that it crawls'),
  ).action(
    action(async ({ client, print }, flags: PageFlags) => {
      const page = await readPages(flags, client.directory.crawls)
      const empty = 'No domain is crawled. Name one with "anp-node directory crawl DOMAIN".'
      print(page, () =>
        table(page, empty, ['STATE', 'AGENTS', 'SKIPPED', 'READ', 'URL'], (one) => [
          one.state,
          one.agents,
          one.skipped,
          one.readAt,
          one.url,
        ]),
      )
      for (const one of page.items) noteTroubles(one)
    }),
  )
  directory
    .command('uncrawl <domain>')
    .description('on a directory: stop crawling a domain, and drop its agents')
    .action(
      action(async ({ client, print }, domain: string) =>
        print(await client.directory.uncrawl({ domain }), ({ url, dropped }) =>
          printable(`no longer crawling ${url}; dropped ${agentsText(dropped)}`),
        ),
      ),
    )
}
