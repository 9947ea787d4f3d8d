// docs/performance.md gives the method. Only ratios within one run mean anything.
import { mkdtempSync, rmSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { benchAttachment } from './attachment.js'
import { benchConsole } from './console.js'
import { benchDirectory } from './directory.js'
import { benchGrowth } from './growth.js'
import { benchImport } from './import.js'
import { benchLatency } from './latency.js'
import { benchLoad } from './load.js'
import { benchPostgres } from './postgres.js'
import { benchSoak } from './soak.js'
import { benchSpaces } from './spaces.js'
import { benchStart } from './start.js'
import { benchSync } from './sync.js'
import { benchTasks, benchTls } from './tasks.js'
import { benchVerification } from './verification.js'

const { values: flags } = parseArgs({
  options: {
    json: { type: 'boolean' },
    only: { type: 'string' },
    rounds: { type: 'string', default: '7' },
    seconds: { type: 'string', default: '3' },
    records: { type: 'string', default: '100000' },
    listings: { type: 'string', default: '100000' },
    tasks: { type: 'string', default: '1000000' },
    minutes: { type: 'string', default: '20' },
    mebibytes: { type: 'string', default: '1024' },
    profile: { type: 'string' },
  },
})

const GROUPS = {
  tasks: benchTasks,
  tls: benchTls,
  latency: benchLatency,
  verification: benchVerification,
  start: benchStart,
  growth: benchGrowth,
  postgres: benchPostgres,
  load: benchLoad,
  spaces: benchSpaces,
  sync: benchSync,
  attachment: benchAttachment,
  directory: benchDirectory,
  import: benchImport,
  console: benchConsole,
  soak: benchSoak,
}
if (flags.only !== undefined && !Object.hasOwn(GROUPS, flags.only)) {
  console.error(`there is no group ${flags.only}; give --only one of ${Object.keys(GROUPS).join(', ')}`)
  process.exit(2)
}

// Beside the checkout, since the system's temporary folder is often in memory, where a sync costs nothing.
const folder = mkdtempSync(fileURLToPath(new URL('../../.bench-', import.meta.url)))
const ratios = {}
const tables = {}
try {
  for (const name of flags.only === undefined ? Object.keys(GROUPS) : [flags.only]) {
    const { ratios: own, ...figures } = await GROUPS[name](folder, flags)
    Object.assign(ratios, own)
    Object.assign(tables, figures)
  }
} finally {
  rmSync(folder, { recursive: true, force: true })
}

if (flags.json)
  console.log(
    JSON.stringify({ ratios, ...tables, node: process.version, cores: availableParallelism() }, null, 2),
  )
else {
  for (const table of Object.values(tables)) console.table(table)
  for (const [name, ratio] of Object.entries(ratios)) console.log(`${name}: ${ratio}`)
}
