import type { Command } from 'commander'
import { action } from '../context.ts'
import { fields } from '../print.ts'

export function addReload(program: Command): void {
  program
    .command('reload')
    .summary('read the settings file and the certificate again')
    .description(
      'Reads the settings file and the certificate again, and says what came of it. The node also does so by itself, seconds after either changes.',
    )
    .action(
      action(async ({ client, print }) =>
        print(await client.node.reload(), ({ changed, needRestart, pending }) =>
          fields({
            changed: changed.join(', ') || 'no setting',
            'needs a restart': needRestart.join(', '),
            pending,
          }),
        ),
      ),
    )
}
