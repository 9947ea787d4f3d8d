// The program that holds a PKCS#11 module for the node. It answers calls in the order they come.
import { messageOf, Refusal, type RefusalCode } from '../../../did/refusal.ts'
import { type Cryptoki, loadModule } from './pkcs11-binding.ts'
import { Token } from './pkcs11-token.ts'
import type { KeySelector, TokenSelector } from './uri.ts'

let cryptoki: Cryptoki | undefined
let token: Token

const calls = {
  open({ modulePath, selector }: { modulePath: string; selector: TokenSelector }): string {
    cryptoki = loadModule(modulePath)
    token = new Token(cryptoki, selector)
    return token.identity
  },
  logIn: (pin: string | undefined): boolean => token.logIn(pin),
  selectKey: (selector: KeySelector): Uint8Array => token.selectKey(selector),
  sign: (message: Uint8Array): Uint8Array => token.sign(message),
}

export type Calls = typeof calls
export type Reply = { result: unknown } | { code: RefusalCode; message: string; hint: string | undefined }

function answer(name: keyof Calls, input: never): Reply {
  try {
    return { result: calls[name](input) }
  } catch (error) {
    if (error instanceof Refusal) return { code: error.code, message: error.message, hint: error.hint }
    return {
      code: 'unavailable',
      message: `the PKCS#11 module answered ${messageOf(error)}`,
      hint: "Check that the device is attached and holds the key, and that the node has the module's own settings, such as SOFTHSM2_CONF.",
    }
  }
}

process.on('message', ([name, input]: [keyof Calls, never]) => {
  process.send?.(answer(name, input), () => {})
})

// A terminal or a service manager signals the whole group, and the node still signs while it stops.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {})

process.on('disconnect', () => {
  try {
    cryptoki?.C_Finalize()
  } finally {
    process.exit()
  }
})
