import { dirname, resolve } from 'node:path'
import type { InputOf, OutputOf } from '../../client/calls.ts'
import type { Client } from '../../client/client.ts'
import { readTextFile } from '../../config/text-file.ts'
import { isObject } from '../../did/json.ts'
import { CliError, toProblem } from '../errors.ts'
import { readYaml } from './read.ts'

type Wanted = InputOf<'gates.set'>

const MEMBERS =
  'Its members are validate, replay (command, threshold, cases), distill, timeout, maxOutput, cwd and user.'

/** Its commands run in its own folder, unless it names another. */
export async function setGates(
  client: Client,
  target: Omit<Wanted, 'gates'>,
  path: string,
): Promise<OutputOf<'gates.set'>> {
  const text = readTextFile(path)
  const { cwd = '.', replay, ...typed } = readYaml(text, path)
  // An argument such as 5 or true is text.
  const plain = readYaml(text, path, true)
  const gates = {
    ...typed,
    validate: plain.validate,
    distill: plain.distill,
    replay:
      isObject(replay) && isObject(plain.replay) ? { ...replay, command: plain.replay.command } : replay,
    cwd: typeof cwd === 'string' ? resolve(dirname(path), cwd) : cwd,
  }
  return client.gates.set({ ...target, gates } as Wanted).catch((error: unknown) => {
    const { code, message } = toProblem(error)
    const ofFile = message.replace(/^in the request, gates[.:]? ?/, `in ${path}, `)
    throw ofFile === message ? error : new CliError(code, ofFile, MEMBERS)
  })
}
