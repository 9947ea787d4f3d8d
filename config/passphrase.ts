import { ConfigError } from './error.ts'
import { readTextFile } from './text-file.ts'

export function readPassphrase(env: NodeJS.ProcessEnv): string | undefined {
  const { ANP_NODE_PASSPHRASE: direct, ANP_NODE_PASSPHRASE_FILE: file } = env
  if (!file) return direct || undefined
  if (direct) {
    const message = 'both ANP_NODE_PASSPHRASE and ANP_NODE_PASSPHRASE_FILE are set'
    throw new ConfigError('invalid_setting', message, 'Unset one of them.')
  }
  return readPassphraseFile(file)
}

export function readPassphraseFile(file: string): string {
  // Editors and `echo` add line ends that nobody means as part of it.
  const passphrase = readTextFile(file).replace(/^[\r\n]+|[\r\n]+$/g, '')
  if (passphrase !== '') return passphrase
  throw new ConfigError(
    'invalid_setting',
    `the passphrase file ${file} is empty`,
    'Put the passphrase in it.',
  )
}
