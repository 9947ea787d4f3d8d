import { randomUUID } from 'node:crypto'
import { type Command, InvalidArgumentError } from 'commander'
import { hasEnded } from '../../client/delegate.ts'
import { collect, duration, readValue, type ValueFlags, withValueFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { CliError, toProblem } from '../errors.ts'
import { follow, printOutcome, QUIET_WAIT } from '../follow.ts'
import { type Actions, actions } from '../grant-text.ts'

interface Flags extends ValueFlags {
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
  if (space === '') throw new InvalidArgumentError('Write SPACE or SPACE:ACTIONS, such as notes:read,write.')
  return [...earlier, { space, actions: can.length === 0 ? ['read'] : actions(can.join(':')) }]
}

export function addDelegate(program: Command): void {
  withValueFlags(program.command('delegate <peer> <capability>'), 'input')
    .summary('have a peer do a task')
    .description(
      "Agrees terms with a peer (a DID, a node's URL or a saved name), sends it a task, checks the signed receipt and prints the output. The task is stored first, so it survives a restart of either node.",
    )
    .option('--key <key>', 'repeating a key returns the same task instead of making another')
    .option('--detach', "print the task's id once it is stored, even while the peer is down")
    .option('--max-price <price>', 'the most that you agree to, such as "0.05 USD"; a priced offer needs it')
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
    .addHelpText('after', '\nExample:\n  anp-node delegate http://localhost:7410 count --text @README.md')
    .action(
      action(async (context, peer: string, capability: string, flags: Flags) => {
        const { key = randomUUID(), detach, maxPrice, deadline, require, share } = flags
        const request = {
          peer,
          capability,
          input: await readValue(flags),
          key,
          maxPrice,
          deadline,
          require,
          share,
        }
        const task = await context.client.tasks
          .create({ ...request, wait: detach ? undefined : QUIET_WAIT })
          .catch((error: unknown) => {
            if ((error as { cause?: { code?: string } }).cause?.code !== 'ECONNRESET') throw error
            const hint = `The task may have been stored. Start the node and repeat this with --key ${key}: that cannot make a second one.`
            throw new CliError(toProblem(error).code, 'the node stopped before it answered', hint)
          })
        if (!detach) return printOutcome(context, await follow(context, task))
        if (hasEnded(task) && task.state !== 'completed') return printOutcome(context, task)
        context.print(task, ({ id }) => id)
      }),
    )
}
