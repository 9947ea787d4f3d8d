import type { Command } from 'commander'

/** By the commands that each adds, in the order of the help. */
const LOADERS: Record<string, () => Promise<(program: Command) => void>> = {
  init: async () => (await import('./init.ts')).addInit,
  start: async () => (await import('./start.ts')).addStart,
  stop: async () => (await import('./stop.ts')).addStop,
  status: async () => (await import('./status.ts')).addStatus,
  doctor: async () => (await import('./doctor.ts')).addDoctor,
  console: async () => (await import('./console.ts')).addConsole,
  reload: async () => (await import('./reload.ts')).addReload,
  demo: async () => (await import('./demo.ts')).addDemo,
  offer: async () => (await import('./offer.ts')).addOffer,
  delegate: async () => (await import('./delegate.ts')).addDelegate,
  task: async () => (await import('./task.ts')).addTask,
  verify: async () => (await import('./verify.ts')).addVerify,
  find: async () => (await import('./find.ts')).addFind,
  directory: async () => (await import('./directory.ts')).addDirectory,
  reputation: async () => (await import('./reputation.ts')).addReputation,
  ledger: async () => (await import('./ledger.ts')).addLedger,
  budget: async () => (await import('./budget.ts')).addBudget,
  memory: async () => (await import('./memory.ts')).addMemory,
  grant: async () => (await import('./grant.ts')).addGrant,
  allow: async () => (await import('./allow.ts')).addAllow,
  state: async () => (await import('./state.ts')).addState,
  artifact: async () => (await import('./artifact.ts')).addArtifact,
  space: async () => (await import('./space.ts')).addSpace,
  review: async () => (await import('./review.ts')).addReview,
  'role skill': async () => (await import('./skill.ts')).addSkills,
  'import export convert': async () => (await import('./transfer.ts')).addTransfer,
  'mcp jsonl': async () => (await import('./mcp.ts')).addMcp,
  connect: async () => (await import('./connect.ts')).addConnect,
  message: async () => (await import('./message.ts')).addMessage,
  peer: async () => (await import('./peer.ts')).addPeer,
  conformance: async () => (await import('./conformance.ts')).addConformance,
  'invite join': async () => (await import('./invite.ts')).addInvite,
  hub: async () => (await import('./hub.ts')).addHub,
  credential: async () => (await import('./credential.ts')).addCredential,
  trust: async () => (await import('./trust.ts')).addTrust,
  key: async () => (await import('./key.ts')).addKey,
  move: async () => (await import('./move.ts')).addMove,
  token: async () => (await import('./token.ts')).addToken,
  work: async () => (await import('./work.ts')).addWork,
  events: async () => (await import('./events.ts')).addEvents,
  audit: async () => (await import('./audit.ts')).addAudit,
  backup: async () => (await import('./backup.ts')).addBackup,
  restore: async () => (await import('./backup.ts')).addRestore,
  store: async () => (await import('./store.ts')).addStore,
}

/** Adds the one that is named, since loading them all would be half of a start. For any other word it adds all. */
export async function addCommands(program: Command, wanted = ''): Promise<void> {
  const named = Object.entries(LOADERS).find(([names]) => names.split(' ').includes(wanted))?.[1]
  for (const add of await Promise.all((named ? [named] : Object.values(LOADERS)).map((load) => load())))
    add(program)
  addCommonFlags(program)
}

/** Each command reads these itself. Were they global, `--text --json` would lose its value to them. */
function addCommonFlags(command: Command): void {
  command
    .option('--home <dir>', "the node's folder (default: ANP_NODE_HOME, else the platform's data folder)")
    .option('--json', 'print one JSON value')
  command.commands.forEach(addCommonFlags)
}
