import type { Command } from 'commander'
import type { InputOf } from '../client/calls.ts'
import { duration, wholeNumber } from './arguments.ts'
import { withTo } from './record-flags.ts'

export type ProposalFlags = Omit<InputOf<'state.propose'>, 'operations'>
export type TargetFlags = Omit<InputOf<'state.remove'>, 'key'>

export function withExpectations(command: Command): Command {
  return withTo(command)
    .option('--wait <duration>', "with --to: how long to wait for the peer's answer (default: 30s)", duration)
    .option('--base <head>', 'only if this is still the head of the space')
    .option('--schema <version>', 'only if the space has this schema version', wholeNumber)
    .option('--id <proposal>', 'makes it safe to repeat: the same id gets the same outcome, for good')
    .option('--follows <proposal>', 'the deferred proposal that this takes up')
}

export function withTarget(command: Command): Command {
  return withExpectations(
    command.option('--if-revision <n>', 'only if the record still has this revision', wholeNumber),
  ).option('--effect <name>', 'a name under which this can happen only once, whatever the proposal')
}

/** Parts a command's flags into those of the proposal and the rest. */
export function readTarget<Flags extends TargetFlags>(
  flags: Flags,
): [TargetFlags, Omit<Flags, keyof TargetFlags>] {
  const { space, to, wait, id, base, schema, follows, ifRevision, effect, ...rest } = flags
  return [{ space, to, wait, id, base, schema, follows, ifRevision, effect }, rest]
}
