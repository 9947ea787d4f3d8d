// Loading several hundred small modules is most of a start, so the command is bundled from what tsc has written.
// The package's exports, child processes and threads use those modules as they are.
import { isAbsolute, relative } from 'node:path'
import { defineConfig, type Plugin } from 'rolldown'

/** A module that finds files beside itself must still find them. Every chunk lies in dist/cli. */
const keepPlaces: Plugin = {
  name: 'keep places',
  transform(code, id) {
    const path = JSON.stringify(relative('dist/cli', id).replaceAll('\\', '/'))
    return code.replaceAll('import.meta.url', `new URL(${path}, import.meta.url).href`)
  },
}

export default defineConfig({
  input: { main: 'dist/cli/program.js' },
  platform: 'node',
  external: (id) => !id.startsWith('.') && !isAbsolute(id),
  plugins: [keepPlaces],
  treeshake: false,
  output: {
    dir: 'dist/cli',
    chunkFileNames: 'chunk-[name].js',
    banner: ({ isEntry }) => (isEntry ? '#!/usr/bin/env node' : ''),
  },
})
