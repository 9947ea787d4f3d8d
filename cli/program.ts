import { Command, CommanderError } from 'commander'
import { VERSION } from '../node/version.ts'
import { addAllow } from './commands/allow.ts'
import { addArtifact } from './commands/artifact.ts'
import { addAudit } from './commands/audit.ts'
import { addBackup, addRestore } from './commands/backup.ts'
import { addBudget } from './commands/budget.ts'
import { addConformance } from './commands/conformance.ts'
import { addConnect } from './commands/connect.ts'
import { addConsole } from './commands/console.ts'
import { addCredential } from './commands/credential.ts'
import { addDelegate } from './commands/delegate.ts'
import { addDemo } from './commands/demo.ts'
import { addDirectory } from './commands/directory.ts'
import { addDoctor } from './commands/doctor.ts'
import { addEvents } from './commands/events.ts'
import { addFind } from './commands/find.ts'
import { addGrant } from './commands/grant.ts'
import { addHub } from './commands/hub.ts'
import { addInit } from './commands/init.ts'
import { addInvite } from './commands/invite.ts'
import { addKey } from './commands/key.ts'
import { addLedger } from './commands/ledger.ts'
import { addMcp } from './commands/mcp.ts'
import { addMemory } from './commands/memory.ts'
import { addMessage } from './commands/message.ts'
import { addMove } from './commands/move.ts'
import { addOffer } from './commands/offer.ts'
import { addPeer } from './commands/peer.ts'
import { addReload } from './commands/reload.ts'
import { addReputation } from './commands/reputation.ts'
import { addReview } from './commands/review.ts'
import { addSkills } from './commands/skill.ts'
import { addSpace } from './commands/space.ts'
import { addStart } from './commands/start.ts'
import { addState } from './commands/state.ts'
import { addStatus } from './commands/status.ts'
import { addStop } from './commands/stop.ts'
import { addStore } from './commands/store.ts'
import { addTask } from './commands/task.ts'
import { addToken } from './commands/token.ts'
import { addTransfer } from './commands/transfer.ts'
import { addTrust } from './commands/trust.ts'
import { addVerify } from './commands/verify.ts'
import { addWork } from './commands/work.ts'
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

for (const add of [
  addInit,
  addStart,
  addStop,
  addStatus,
  addDoctor,
  addConsole,
  addReload,
  addDemo,
  addOffer,
  addDelegate,
  addTask,
  addVerify,
  addFind,
  addDirectory,
  addReputation,
  addLedger,
  addBudget,
  addMemory,
  addGrant,
  addAllow,
  addState,
  addArtifact,
  addSpace,
  addReview,
  addSkills,
  addTransfer,
  addMcp,
  addConnect,
  addMessage,
  addPeer,
  addConformance,
  addInvite,
  addHub,
  addCredential,
  addTrust,
  addKey,
  addMove,
  addToken,
  addWork,
  addEvents,
  addAudit,
  addBackup,
  addRestore,
  addStore,
]) {
  add(program)
}
addCommonFlags(program)

// A reader such as `head` may leave early, which is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1))

try {
  await program.parseAsync()
} catch (error) {
  if (!(error instanceof CommanderError)) reportError(error, chosenCommand().optsWithGlobals().json === true)
  // The parser may have stopped before it came to --json.
  else if (error.exitCode !== 0) reportError(toUsageError(error), process.argv.includes('--json'))
}

/** Each command reads these itself. Were they global, `--text --json` would lose its value to them. */
function addCommonFlags(command: Command): void {
  command
    .option('--home <dir>', "the node's folder (default: ANP_NODE_HOME, else the platform's data folder)")
    .option('--json', 'print one JSON value')
  command.commands.forEach(addCommonFlags)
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
