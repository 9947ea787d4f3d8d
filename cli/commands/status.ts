import type { Command } from 'commander'
import { action } from '../context.ts'
import { fields } from '../print.ts'

export function addStatus(program: Command): void {
  program
    .command('status')
    .description('show who the node is and how it stands')
    .action(
      action(async ({ client, print }) => {
        print(await client.node.status(), (status) =>
          fields({
            name: status.name,
            did: status.did,
            url: status.url,
            handle: status.handle,
            multiaddr: status.multiaddrs,
            apiUrl: status.apiUrl,
            'root key': status.rootKey,
            state:
              status.obstacle ??
              `ready since ${status.startedAt} (version ${status.version}, pid ${status.pid})`,
            store: status.replicas && status.store,
            replica: status.replicas?.map(({ host, pid, isKeeper, isThis }) =>
              [`${host}, pid ${pid}`, ...(isKeeper ? ['keeper'] : []), ...(isThis ? ['this one'] : [])].join(
                ', ',
              ),
            ),
            degraded: status.troubles,
            offers: status.offers,
            'saved peers': status.peers,
            'open tasks':
              Object.entries(status.openTasks)
                .map(([state, count]) => `${count} ${state}`)
                .join(', ') || 0,
            outbox: status.outbox,
          }),
        )
      }),
    )
}
