import { hashText } from '../../../did/digest.ts'
import { Refusal } from '../../../did/refusal.ts'
import type { Connection } from './device.ts'
import { ModuleProcess } from './pkcs11-process.ts'
import { PIN_VARIABLE, readSecretFile } from './secret.ts'
import type { Pkcs11Uri } from './uri.ts'

/** A token locks after a few wrong PINs, so all keys share what is known, and take turns to log in. */
const logins = new Map<string, { turn: Promise<unknown>; wrongPins: Map<string | undefined, string> }>()

function logIn(
  child: ModuleProcess,
  token: string,
  { pinFile }: Pkcs11Uri,
  pin: string | undefined,
): Promise<void> {
  const known = logins.get(token) ?? { turn: Promise.resolve(), wrongPins: new Map() }
  logins.set(token, known)
  const digest = hashText(pin ?? '')
  const attempt = known.turn.then(async () => {
    // A source's wrong PIN is forgotten when it gives another, in case the token's PIN is then set to it.
    if (known.wrongPins.get(pinFile) !== digest) known.wrongPins.delete(pinFile)
    if (![...known.wrongPins.values()].includes(digest) && (await child.call('logIn', pin))) return
    known.wrongPins.set(pinFile, digest)
    throw new Refusal('unauthorized', 'the PKCS#11 token refused the PIN', {
      hint: `Correct ${pinFile ?? `${PIN_VARIABLE} and start again`}. The same PIN is not tried twice, since the token could lock.`,
    })
  })
  known.turn = attempt.catch(() => {})
  return attempt
}

export async function connectPkcs11(uri: Pkcs11Uri, env: NodeJS.ProcessEnv): Promise<Connection> {
  const pin = uri.pinFile === undefined ? env[PIN_VARIABLE] || undefined : readSecretFile(uri.pinFile, 'PIN')
  const child = new ModuleProcess(env)
  try {
    const token = await child.call('open', { modulePath: uri.modulePath, selector: uri.token })
    await logIn(child, token, uri, pin)
    return {
      publicKey: await child.call('selectKey', uri.key),
      sign: (message) => child.call('sign', message),
      close: () => child.close(),
    }
  } catch (error) {
    await child.close()
    throw error
  }
}
