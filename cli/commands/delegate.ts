import { randomUUID } from 'node:crypto'
import { type Command, InvalidArgumentError } from 'commander'
import { hasEnded, type Task } from '../../client/delegate.ts'
import { prepareFolder } from '../../client/task-files.ts'
import { collect, duration, type ValueFlags, withValueFlags } from '../arguments.ts'
import { bridgeText } from '../bridge-text.ts'
import { action } from '../context.ts'
import { CliError, toProblem, UsageError, wasCutOff } from '../errors.ts'
import { follow, printOutcome, QUIET_WAIT } from '../follow.ts'
import { type Actions, actions } from '../grant-text.ts'
import { note } from '../print.ts'
import { readValueBeside, saveOutputs, withFileFlag, withFiles, withOutFlag } from '../task-files.ts'
import { type SearchFlags, withSearchFlags } from './find.ts'

interface Flags extends ValueFlags, SearchFlags {
  find?: string
  bridge?: boolean
  file?: string[]
  out?: string
  key?: string
  detach?: boolean
  maxPrice?: string
  deadline?: string
  require?: string[]
  share?: Share[]
}

interface Share {
  space: string
  actions: Actions
}

function shares(text: string, earlier: Share[] = []): Share[] {
  const [space = '', ...can] = text.split(':')
  if (space.includes(',')) throw new InvalidArgumentError('Give --share once for each space.')
  if (space === '') throw new InvalidArgumentError('Write SPACE or SPACE:ACTIONS, such as notes:read,write.')
  return [...earlier, { space, actions: can.length === 0 ? ['read'] : actions(can.join(':')) }]
}

type Target =
  | { peer: string; capability: string; bridge?: boolean | undefined }
  | {
      query: string
      capability?: string | undefined
      tags?: string[] | undefined
      directories?: string[] | undefined
    }

function targetOf(peer: string | undefined, capability: string | undefined, flags: Flags): Target {
  const { find, tag, directory, bridge } = flags
  const forms =
    'Write "anp-node delegate PEER CAPABILITY", or "anp-node delegate --find QUERY" with the query in quotes.'
  if (find !== undefined) {
    if (peer !== undefined) throw new UsageError('--find takes the place of a peer and a capability', forms)
    if (bridge)
      throw new UsageError('--find hires only nodes', 'Give --bridge the URL that "anp-node find" shows.')
    return { query: find, capability: flags.capability, tags: tag, directories: directory }
  }
  if ((flags.capability ?? tag ?? directory) !== undefined)
    throw new UsageError('--capability, --tag and --directory go only with --find', forms)
  if (peer !== undefined && capability !== undefined) return { peer, capability, bridge }
  throw new UsageError(`missing required argument '${peer === undefined ? 'peer' : 'capability'}'`, forms)
}

function tellChoice({ choice, peer, capability, state }: Task): void {
  if (choice === undefined) return
  const { why, next, passedOver } = choice
  for (const one of passedOver) note(`passed over ${one.capability} of ${one.did}: ${one.reason}`)
  note(`${state === 'rejected' ? 'last tried' : 'picked'} ${capability} of ${peer}: ${why}`)
  for (const one of next) note(`in reserve: ${one.capability} of ${one.did}: ${one.why}`)
}

export function addDelegate(program: Command): void {
  const command = program
    .command('delegate [peer] [capability]')
    .usage('[options] (<peer> <capability> | --find <query>)')
    .option(
      '--find <query>',
      'search the directories, agree terms with the best few, and hire the best of those',
    )
  withOutFlag(withFileFlag(withValueFlags(withSearchFlags(command, 'with --find: '), 'input'), 'input'))
    .summary('have a peer do a task')
    .description(
      "Agrees terms with a peer (a DID, a node's URL, a handle, a multiaddress or a saved name), sends it a task, checks the signed receipt and prints the output. The task is stored first, so it survives a restart of either node. Given the URL of an ad.json or agent card of an agent that runs no anp-node, it speaks plain ANP or A2A, and says what the task then lacks.",
    )
    .option('--key <key>', 'repeating a key returns the same task instead of making another')
    .option('--detach', "print the task's id once it is stored, even while the peer is down")
    .option(
      '--max-price <price>',
      'the most that you agree to, such as "0.05 USD"; a priced offer needs it, or a budget',
    )
    .option(
      '--deadline <duration>',
      'give up sooner than the deadline in the terms, which is the most that a task gets',
      duration,
    )
    .option(
      '--require <who>',
      'what the worker must be before any input leaves, such as credential:Audited@ISSUER; repeatable',
      collect,
    )
    .option(
      '--share <space>',
      'let the worker read a space until the task ends, or do more, as in notes:read,write; repeatable',
      shares,
    )
    .option('--bridge', 'go by plain ANP or A2A, with no terms, receipt or safe retry')
    .option('--no-bridge', 'refuse a peer that runs no anp-node')
    .addHelpText(
      'after',
      '\nExamples:\n  anp-node delegate http://localhost:7410 count --text @README.md\n  anp-node delegate studio transcribe --text en --file talk.wav --out results\n  anp-node delegate --find "translate to French" --text Hello --max-price "0.05 USD"',
    )
    .action(
      action(async (context, peer: string | undefined, capability: string | undefined, flags: Flags) => {
        const target = targetOf(peer, capability, flags)
        const { key = randomUUID(), detach, maxPrice, deadline, require, share, file, out } = flags
        if (detach && out !== undefined)
          throw new UsageError(
            '--detach does not wait for the files that --out would hold',
            'Give --out to "anp-node task wait ID" instead.',
          )
        const input = await readValueBeside(flags)
        // Before the work is asked for, and perhaps paid for.
        if (out !== undefined) await prepareFolder(out)
        const order = {
          input,
          key,
          maxPrice,
          deadline,
          require,
          share,
          ...(process.env.TRACEPARENT && {
            traceparent: process.env.TRACEPARENT,
            tracestate: process.env.TRACESTATE,
          }),
          wait: detach ? undefined : QUIET_WAIT,
        }
        const { tasks } = context.client
        const task = await withFiles(context, file, (files) =>
          ('peer' in target
            ? tasks.create({ ...target, ...order, files })
            : tasks.hire({ ...target, ...order, files })
          ).catch((error: unknown) => {
            if (!wasCutOff(error)) throw error
            const hint = `The task may have been stored. Start the node and repeat this with --key ${key}: that cannot make a second one.`
            throw new CliError(toProblem(error).code, 'the node stopped before it answered', hint)
          }),
        )
        if (!context.json) tellChoice(task)
        if (!context.json && task.bridge) note(`This task goes by ${bridgeText(task)}.`)
        if (!detach)
          return printOutcome(context, await saveOutputs(context, await follow(context, task), out))
        if (hasEnded(task) && task.state !== 'completed') return printOutcome(context, task)
        context.print(task, ({ id }) => id)
      }),
    )
}
