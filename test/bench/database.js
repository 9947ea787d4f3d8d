import { readFileSync } from 'node:fs'
import { anyPort, POSTGRES_BIN, Postgres, query } from '../support/postgres.js'

const MICROS_PER_TICK = 10_000

/** With what its children that have ended took. */
function cpuMicrosOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ')
  return fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) * MICROS_PER_TICK
}

/** A PostgreSQL with its default settings, which tells what it has done for the nodes in the named schemas. */
export async function startDatabase(folder, schemas) {
  if (POSTGRES_BIN === undefined)
    throw new Error('this group needs PostgreSQL; install it, or choose another with --only')
  const server = await new Postgres(await anyPort(), [], folder).start()
  const sum = (of) => schemas.map((schema) => `(${of(schema)})`).join(' + ')
  return {
    url: server.url,
    close: () => server.remove(),
    async usage() {
      const [row] = await query(
        server.url,
        `select ${sum((schema) => `select version from ${schema}.head`)} as commits,
           pg_current_wal_lsn() - '0/0' as log,
           ${sum((schema) => `pg_total_relation_size('${schema}.entries')`)} as stored,
           (select array_agg(pid) from pg_stat_activity where pid <> pg_backend_pid()) as pids`,
      )
      const micros = [server.pid, ...row.pids].reduce((all, pid) => all + cpuMicrosOf(pid), 0)
      return {
        commits: Number(row.commits),
        micros,
        logBytes: Number(row.log),
        storedBytes: Number(row.stored),
      }
    },
  }
}
