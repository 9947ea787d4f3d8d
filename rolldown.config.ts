import { readFileSync } from 'node:fs'
import { isAbsolute, relative } from 'node:path'
import { defineConfig, type Plugin, type RolldownOptions } from 'rolldown'

/** A module that finds files beside itself must still find them. Every chunk lies in dist/cli. */
const keepPlaces: Plugin = {
  name: 'keep places',
  transform(code, id) {
    const path = JSON.stringify(relative('dist/cli', id).replaceAll('\\', '/'))
    return code.replaceAll('import.meta.url', `new URL(${path}, import.meta.url).href`)
  },
}

/** To import a built-in module is to call all its getters, which loads Web Crypto and more that no command needs. */
const takeBuiltins: Plugin = {
  name: 'take built-ins',
  renderChunk: (code) =>
    code.replace(
      /^import (\{[^}]*\}) from ("node:[\w/]+");$/gm,
      (_line, names: string, module: string) =>
        `const ${names.replaceAll(' as ', ': ')} = process.getBuiltinModule(${module});`,
    ),
}

// Loading several hundred small modules is most of a start, so the command is bundled from what tsc has written.
// The package's exports, child processes and threads use those modules as they are.
const command: RolldownOptions = {
  input: { main: 'dist/cli/program.js' },
  platform: 'node',
  external: (id) => !id.startsWith('.') && !isAbsolute(id),
  plugins: [keepPlaces, takeBuiltins],
  treeshake: false,
  output: {
    dir: 'dist/cli',
    chunkFileNames: 'chunk-[name].js',
    // Every command needs it and all that it imports.
    codeSplitting: { groups: [{ name: 'context', test: /cli[\\/]context\.js$|node[\\/]version\.js$/ }] },
    banner: ({ isEntry }) => (isEntry ? '#!/usr/bin/env node' : ''),
  },
}

// In the order in which they override each other.
const STYLES = ['base', 'layout', 'parts', 'forms', 'tables', 'pictures', 'notices', 'narrow']

const besideScript: Plugin = {
  name: 'beside the script',
  generateBundle() {
    const read = (path: string): string => readFileSync(path, 'utf8')
    const files = {
      'index.html': read('console/index.html'),
      'icon.svg': read('console/icon.svg'),
      'console.css': STYLES.map((name) => read(`console/styles/${name}.css`)).join(''),
      'preact.LICENSE': read('node_modules/preact/LICENSE'),
    }
    for (const [fileName, source] of Object.entries(files)) this.emitFile({ type: 'asset', fileName, source })
  },
}

const page: RolldownOptions = {
  input: { console: 'console/main.tsx' },
  tsconfig: 'console/tsconfig.json',
  plugins: [besideScript],
  output: { dir: 'dist/console', minify: true },
}

export default defineConfig([command, page])
