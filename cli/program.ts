import { Command, CommanderError } from 'commander'
import { VERSION } from '../node/version.ts'
import { addCommands } from './commands/index.ts'
import { reportError, UsageError } from './errors.ts'

const program = new Command('anp-node')
  .description('Puts an AI agent on the Agent Network Protocol: signed, agreed, durable and provable tasks.')
  .version(VERSION, '--version', 'print the version')
  .enablePositionalOptions()
  .configureOutput({ outputError: () => {} })
  .exitOverride()
  .addHelpText(
    'after',
    `
Two nodes on one machine:
  anp-node start --detach --home requester
  anp-node start --detach --home worker --port 7410 --api-port 7411
  anp-node offer add count --exec "wc -w" --allow http://localhost:7400 --home worker
  anp-node delegate http://localhost:7410 count --text "one two three" --home requester

Exit status: 0 done, 1 refused or failed, 2 wrong usage.`,
  )

await addCommands(program, process.argv[2])

// A reader such as `head` may leave early, which is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1))

try {
  await program.parseAsync()
} catch (error) {
  if (!(error instanceof CommanderError)) reportError(error, chosenCommand().optsWithGlobals().json === true)
  // The parser may have stopped before it came to --json.
  else if (error.exitCode !== 0) reportError(toUsageError(error), process.argv.includes('--json'))
}

function chosenCommand(parent: Command = program): Command {
  const child = parent.commands.find((command) => command.name() === parent.args[0])
  return child === undefined ? parent : chosenCommand(child)
}

function toUsageError({ code, message }: CommanderError): UsageError {
  const words: string[] = []
  for (let command: Command | null = chosenCommand(); command !== null; command = command.parent)
    words.unshift(command.name())
  const cause =
    code === 'commander.help' ? 'a command is needed' : message.replace(/^error: /, '').replace('\n', ' ')
  return new UsageError(cause, `See "${words.join(' ')} --help".`)
}
