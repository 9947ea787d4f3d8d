import { readdirSync, readFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { defineConfig } from 'vitest/config'
import { BaseSequencer, type TestSpecification } from 'vitest/node'

// Loading and compiling a whole node anew takes longer than most of these files run, so they share a process.
// One that replaces a module or a method for good needs its own.
const simulated = readdirSync('test/sim')
  .map((name) => `test/sim/${name}`)
  .filter((path) => path.endsWith('.test.ts'))
  .filter((path) => !/^vi\.(mock|spyOn)\(|files-support/m.test(readFileSync(path, 'utf8')))
const globalSetup = 'test/support/shared-postgres.ts'
const patience = { testTimeout: 60_000, hookTimeout: 60_000 }

// One of these that started last would leave the other workers idle for minutes.
const isLong = ({ moduleId }: TestSpecification): boolean =>
  /system\/(install|simulation|nat|kill|recall|operations\/(chaos|deployment))\.test\.ts$/.test(moduleId)

class LongFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return (await super.sort(files)).sort((a, b) => Number(isLong(b)) - Number(isLong(a)))
  }
}

export default defineConfig({
  test: {
    // The default leaves a core free, and so on two runs one file at a time, though most wait on other processes.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    sequence: { sequencer: LongFirst },
    projects: [
      {
        test: {
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: ['test/system/**', ...simulated],
          ...patience,
        },
      },
      { test: { name: 'sim', include: simulated, isolate: false, ...patience } },
      {
        test: {
          name: 'postgres',
          include: ['test/e2e/*.test.ts'],
          globalSetup,
          setupFiles: 'test/support/on-postgres.ts',
          ...patience,
        },
      },
      {
        // These need other programs, or minutes of real processes.
        test: {
          name: 'system',
          include: ['test/system/**/*.test.ts'],
          globalSetup,
          testTimeout: 600_000,
          hookTimeout: 600_000,
        },
      },
    ],
  },
})
