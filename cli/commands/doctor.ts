import type { Command } from 'commander'
import type { OutputOf } from '../../client/calls.ts'
import { advise } from '../advice.ts'
import { action, type Context } from '../context.ts'
import { toProblem } from '../errors.ts'
import { columns } from '../print.ts'

type Report = OutputOf<'node.doctor'>

export function addDoctor(program: Command): void {
  program
    .command('doctor')
    .summary('check that peers can reach and verify the node')
    .description(
      "Fetches the node's own public documents and sends it an envelope, as a peer would, then checks its settings, keys, disk and clock.",
    )
    .action(
      action(async (context) => {
        const checks = [await checkSettings(context), ...(await checkNode(context))]
        const ok = checks.every(({ status }) => status !== 'fail')
        if (!ok) process.exitCode = 1
        context.print({ ok, checks }, () =>
          columns(
            checks.flatMap(({ status, name, message, hint }) => [
              [status, name, message],
              ...(hint ? [['', '', advise(hint)]] : []),
            ]),
          ),
        )
      }),
    )
}

function failed(name: string, error: unknown): Report['checks'][number] {
  const { message, hint } = toProblem(error)
  return { name, status: 'fail', message, hint }
}

/** The file is read afresh, so that a mistake in it shows before the next start. */
async function checkSettings({ home }: Context): Promise<Report['checks'][number]> {
  const { loadSettings } = await import('../../config/load.ts')
  try {
    loadSettings(home, {}, process.env)
    return { name: 'settings', status: 'ok', message: 'the file and the environment are valid' }
  } catch (error) {
    return failed('settings', error)
  }
}

async function checkNode({ client }: Context): Promise<Report['checks']> {
  try {
    return (await client.node.doctor()).checks
  } catch (error) {
    return [failed('node', error)]
  }
}
