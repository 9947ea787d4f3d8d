import type { Command } from 'commander'
import { prepareFolder } from '../../client/task-files.ts'
import { duration, type ValueFlags, withValueFlags } from '../arguments.ts'
import { action } from '../context.ts'
import { UsageError } from '../errors.ts'
import { printValue } from '../follow.ts'
import { sharedText } from '../grant-text.ts'
import { fields, printJson } from '../print.ts'
import { filesText, folder, readValueBeside, saveFiles, withFileFlag, withFiles } from '../task-files.ts'

const ANSWER_WAIT = '30s'

type LeaseFlags = { lease?: string }

function leaseOf({ lease = process.env.ANP_LEASE }: LeaseFlags): string {
  if (lease) return lease
  throw new UsageError(
    'no lease is given',
    'Run this inside a command handler, or give --lease from "anp-node work claim".',
  )
}

export function addWork(program: Command): void {
  const work = program.command('work').description('for handlers: claim a task, report progress, ask, finish')
  const leased = (usage: string, description: string): Command =>
    work
      .command(usage)
      .description(description)
      .option('--lease <lease>', "the task's lease (default: ANP_LEASE, which a command handler has)")

  work
    .command('claim [capability...]')
    .description('take the next task of a pull offer; exits 1 if none comes')
    .option('--wait <duration>', 'how long to wait for one', duration)
    .option('--in <dir>', "write the task's files into this folder; none is overwritten", folder)
    .action(
      action(async (context, names: string[], { wait, in: into }: { wait?: string; in?: string }) => {
        const { client, print } = context
        if (into !== undefined) await prepareFolder(into)
        const claimed = await client.work.claim({ capabilities: names.length > 0 ? names : undefined, wait })
        if (claimed.items.length === 0) process.exitCode = 1
        for (const { id, files = [] } of claimed.items)
          if (into !== undefined) await saveFiles(context, id, files, into)
        print(claimed, ({ items: [task] }) =>
          task
            ? fields({
                ...task,
                input: JSON.stringify(task.input),
                files: filesText(task.files),
                grants: sharedText(task),
              })
            : 'No task is waiting.',
        )
      }),
    )
  // The next two print no text: inside a command handler, standard output is the task's output.
  leased('heartbeat', 'keep a claimed task').action(
    action(async ({ client, json }, flags: LeaseFlags) => {
      const standing = await client.work.heartbeat({ lease: leaseOf(flags) })
      if (json) printJson(standing)
    }),
  )
  leased('progress <message>', 'tell the requester how it goes').action(
    action(async ({ client, json }, message: string, flags: LeaseFlags) => {
      const standing = await client.work.progress({ lease: leaseOf(flags), message })
      if (json) printJson(standing)
    }),
  )
  leased('ask <question>', 'ask the requester, wait, and print the answer').action(
    action(async ({ client, json }, question: string, flags: LeaseFlags) => {
      const lease = leaseOf(flags)
      let standing = await client.work.ask({ lease, question, wait: ANSWER_WAIT })
      while (standing.answer === undefined)
        standing = await client.work.heartbeat({ lease, wait: ANSWER_WAIT })
      if (json) printJson(standing)
      else printValue(standing.answer)
    }),
  )
  withFileFlag(withValueFlags(leased('complete', 'end a task with its output'), 'output'), 'output').action(
    action(async (context, flags: LeaseFlags & ValueFlags & { file?: string[] }) => {
      const ending = { lease: leaseOf(flags), output: await readValueBeside(flags) }
      context.print(
        await withFiles(context, flags.file, (files) => context.client.work.complete({ ...ending, files })),
        ({ state }) => state,
      )
    }),
  )
  leased('fail <message>', 'end a task as failed, with a message for the requester').action(
    action(async ({ client, print }, message: string, flags: LeaseFlags) => {
      print(await client.work.fail({ lease: leaseOf(flags), message }), ({ state }) => state)
    }),
  )
}
