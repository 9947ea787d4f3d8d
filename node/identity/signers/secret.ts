import { readTextFile } from '../../../config/text-file.ts'
import { messageOf, Refusal } from '../../../did/refusal.ts'

export const PIN_VARIABLE = 'PKCS11_PIN'
export const TOKEN_VARIABLE = 'VAULT_TOKEN'

/** Names of the environment variables that these signers read secrets from, which command handlers must not inherit. */
export const SIGNER_SECRETS: readonly string[] = [PIN_VARIABLE, TOKEN_VARIABLE]

/** The first line that is not blank, less the spaces around it, which `echo` in cmd.exe leaves. */
export function readSecretFile(path: string, what: string): string {
  const hint = `Put the ${what} in that file, on a line of its own, where this user can read it.`
  let text: string
  try {
    text = readTextFile(path)
  } catch (cause) {
    throw new Refusal('unauthorized', `there is no ${what}: ${messageOf(cause)}`, { hint, cause })
  }
  const line = text.split(/[\r\n]/).find((one) => one.trim() !== '')
  if (line === undefined) throw new Refusal('unauthorized', `there is no ${what}: ${path} is empty`, { hint })
  return line.trim()
}
