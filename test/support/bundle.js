// A bundle runs several times as fast as the test runner's modules, and can be given a fault.
import { isAbsolute, join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { build } from 'rolldown'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))

/** Gives the path of the bundle of a folder's main.ts. A fault is a file of the source, a text in it, and what takes its place. */
export async function bundle(folder, name, [file, text, instead] = []) {
  const output = join(ROOT, '.bundles', `${name}.js`)
  const transform = (code, id) => {
    const isFaulty = file !== undefined && id === join(ROOT, file)
    if (isFaulty && code.split(text).length !== 2)
      throw new Error(`${file} must have this just once: ${text}`)
    const changed = isFaulty ? code.replace(text, () => instead) : code
    return changed.replaceAll('import.meta.url', JSON.stringify(pathToFileURL(id).href))
  }
  await build({
    input: join(ROOT, 'test', folder, 'main.ts'),
    platform: 'node',
    external: (id) => !/^(\.|@oxc-project)/.test(id) && !isAbsolute(id),
    plugins: [{ name: 'fault', transform }],
    treeshake: { moduleSideEffects: (id) => id !== 'vitest' },
    transform: { target: 'node20' },
    output: { file: output, codeSplitting: false },
  })
  return output
}
