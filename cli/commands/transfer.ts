import type { Command } from 'commander'
import { collect } from '../arguments.ts'
import { action } from '../context.ts'
import type { Flags } from '../formats/transfer.ts'
import { withSpace } from '../record-flags.ts'

const FORMATS = `
Formats: pack, letta-af, omp, omp-folder, markdown, agent-skills, agent-protocol (or langgraph), mcp-memory, mem0,
memorywire, agent-spec, agent-format, and pam, which is only read. A server's API key goes in ANP_STORE_KEY.`

const transfer = (): Promise<typeof import('../formats/transfer.ts')> => import('../formats/transfer.ts')

const withManifest = (command: Command): Command =>
  command
    .option('--dry-run', 'do all of it, and write nothing')
    .option('--html <file>', 'write the loss manifest as a page')
    .addHelpText('after', FORMATS)

const withReading = (command: Command): Command =>
  command
    .option('--publisher <did>', 'take a pack that this DID signed; repeatable', collect)
    .option('--encoding <name>', 'of text that is neither UTF-8 nor UTF-16, such as gbk')

const withWriting = (command: Command): Command =>
  command
    .requiredOption('--out <path>', "a file, a new folder, a .zip, or a LangGraph server's URL")
    .option('--conversations', 'include messages, threads and traces')

export function addTransfer(program: Command): void {
  withManifest(withReading(withSpace(program.command('import <path>'))))
    .description("bring memory in from a file, a folder, a ZIP or a LangGraph server's URL, all or nothing")
    .option('--format <name>', '(default: detected)')
    .option(
      '--origin <name>',
      "tells this source's files from another's of the same names (default: its path)",
    )
    .action(
      action(async (context, path: string, flags: Flags) =>
        (await transfer()).runImport(context, path, flags),
      ),
    )
  withManifest(withWriting(withSpace(program.command('export'))))
    .description("write a space in our signed pack, or in another tool's format")
    .option('--format <name>', '(default: pack)')
    .option('--prefix <text>', 'only the records whose key begins so, such as skill/')
    .action(
      action(async (context, flags: Flags & { out: string }) => (await transfer()).runExport(context, flags)),
    )
  withManifest(withWriting(withReading(program.command('convert <path>'))))
    .description('go from one format to another, with no node')
    .option('--format <name>', 'the format to write (default: pack)')
    .option('--to <name>', 'the same as --format')
    .option('--from <name>', 'the format to read (default: detected)')
    .action(
      action(async (context, path: string, flags: Flags & { out: string }) =>
        (await transfer()).runConvert(context, path, flags),
      ),
    )
}
