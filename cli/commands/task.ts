import { resolve } from 'node:path'
import { type Command, Option } from 'commander'
import type { InputOf } from '../../client/calls.ts'
import { hasEnded, type Task } from '../../client/delegate.ts'
import { prepareFolder } from '../../client/task-files.ts'
import { parseDuration } from '../../config/units.ts'
import {
  duration,
  type PageFlags,
  readPages,
  readValue,
  type ValueFlags,
  withPageFlags,
  withValueFlags,
} from '../arguments.ts'
import { bridgeText } from '../bridge-text.ts'
import { action } from '../context.ts'
import { CliError } from '../errors.ts'
import { follow, printOutcome } from '../follow.ts'
import { sharedText } from '../grant-text.ts'
import { writeWhole } from '../out-file.ts'
import { columns, fields, priceText, printable, printJson, table, toJsonText } from '../print.ts'
import { filesText, saveOutputs, transferText, withOutFlag } from '../task-files.ts'
import { addRate } from './reputation.ts'

// Written out, since loading the protocol's schemas would slow the start of this command.
const STATES: Task['state'][] = [
  'queued',
  'accepted',
  'working',
  'input_required',
  'completed',
  'failed',
  'canceled',
  'rejected',
  'expired',
]
const PREVIEW_LENGTH = 200
const CANCEL_WAIT = '5s'

function preview(value: unknown): string | undefined {
  const text = value === undefined ? undefined : JSON.stringify(value)
  return text !== undefined && text.length > PREVIEW_LENGTH
    ? `${text.slice(0, PREVIEW_LENGTH)}… (--json gives all)`
    : text
}

function stateText({ state, overdue, cancelRequested }: Task): string {
  return [state, overdue && 'overdue', cancelRequested && 'cancel requested'].filter(Boolean).join(', ')
}

function taskText(task: Task): string {
  const { error, waiting, terms, receipt, role } = task
  const head = fields({
    id: task.id,
    state: stateText(task),
    capability: task.capability,
    [role === 'worker' ? 'requester' : 'worker']: task.peer,
    bridge: bridgeText(task),
    attempt: task.attempt || undefined,
    terms: terms && `${priceText(task.price ?? '0')}, signed by the worker`,
    deadline: task.deadline,
    shares: sharedText(task),
    waiting: waiting && `${waiting.message} (${waiting.code}) ${waiting.hint ?? ''}`,
    question: task.question,
    input: preview(task.input),
    files: filesText(task.files),
    transfer: transferText(task),
    output: preview(task.output),
    'output files':
      task.outputFiles &&
      `${filesText(task.outputFiles)}${task.outputFilesReleased ? '; no longer kept here' : ''}`,
    error: error && `${error.message} (${error.code})`,
    receipt: receipt && (role === 'worker' ? 'signed' : 'signed by the worker, and verified'),
  })
  return `${head}\n\n${columns(task.timeline.map(({ at, state, message }) => [at, state, message]))}`
}

export function addTask(program: Command): void {
  const task = program.command('task').description('follow, steer, rate and export tasks')
  withPageFlags(task.command('list').description('list tasks, newest first'))
    .addOption(
      new Option('--role <role>', 'only those that this node asked for, or does').choices([
        'requester',
        'worker',
      ]),
    )
    .addOption(new Option('--state <state>', 'only those in this state').choices(STATES))
    .option('--capability <name>', 'only those of this capability')
    .action(
      action(async ({ client, print }, flags: PageFlags & InputOf<'tasks.list'>) => {
        print(await readPages(flags, (page) => client.tasks.list({ ...flags, ...page })), (page) =>
          table(
            page,
            'There are no tasks.',
            ['ID', 'CREATED', 'ROLE', 'CAPABILITY', 'STATE', 'PEER'],
            (one) => [
              one.id,
              `${one.createdAt.slice(0, 19)}Z`,
              one.role,
              one.capability,
              stateText(one),
              one.peer,
            ],
          ),
        )
      }),
    )
  withOutFlag(task.command('show <id>'))
    .description('show one task, with its timeline')
    .action(
      action(async (context, id: string, { out }: { out?: string }) => {
        const shown = await context.client.tasks.get({ id })
        if (out !== undefined && shown.state !== 'completed') {
          const hint = hasEnded(shown)
            ? `See why with "anp-node task show ${id}".`
            : `Wait for them with "anp-node task wait ${id} --out DIR".`
          throw new CliError(
            'conflict',
            `the task is ${shown.state}, and only a completed one has files to save`,
            hint,
          )
        }
        context.print(out === undefined ? shown : await saveOutputs(context, shown, out), taskText)
      }),
    )
  withOutFlag(task.command('wait <id>'))
    .description("wait for a task's final state and print its output; exits 1 unless it completed")
    .option('--timeout <duration>', 'stop waiting after this long; the task goes on', duration)
    .action(
      action(async (context, id: string, { timeout, out }: { timeout?: string; out?: string }) => {
        const first = await context.client.tasks.get({ id, wait: '200ms' })
        if (out !== undefined) await prepareFolder(out)
        const last = await follow(context, first, timeout === undefined ? undefined : parseDuration(timeout))
        printOutcome(context, await saveOutputs(context, last, out))
      }),
    )
  task
    .command('cancel <id>')
    .description("cancel a task; once it has been sent, the worker's word decides whether that came in time")
    .action(
      action(async ({ client, print }, id: string) => {
        print(await client.tasks.cancel({ id, wait: CANCEL_WAIT }), (after) => {
          if (!hasEnded(after))
            return 'The worker has not answered yet. The cancel is stored, and will be delivered.'
          return after.state === 'canceled'
            ? 'canceled'
            : `Too late: the task had already ended as ${after.state}.`
        })
      }),
    )
  withValueFlags(task.command('answer <id>').description("answer the worker's question"), 'answer').action(
    action(async ({ client, print }, id: string, flags: ValueFlags) => {
      print(await client.tasks.answer({ id, answer: await readValue(flags) }), () => 'answered')
    }),
  )
  addRate(task)
  task
    .command('release <id>')
    .description("erase this node's copy of a finished task's output files; its receipt and evidence stay")
    .action(
      action(async ({ client, print }, id: string) => {
        print(await client.tasks.release({ id }), ({ outputFiles }) =>
          outputFiles === undefined
            ? 'The task has no output files.'
            : `released ${printable(filesText(outputFiles) ?? '')}`,
        )
      }),
    )
  task
    .command('export <id>')
    .description(
      'write the evidence of a finished task, for "anp-node verify"; it holds the input and the output',
    )
    .requiredOption('--out <file>', 'where to write it; - is standard output')
    .action(
      action(async ({ client, print }, id: string, { out }: { out: string }) => {
        const evidence = await client.tasks.export({ id })
        if (out === '-') return printJson(evidence)
        await writeWhole(out, (write) => write(`${toJsonText(evidence, 2)}\n`))
        print({ id, file: resolve(out) }, () => `wrote ${out}`)
      }),
    )
}
