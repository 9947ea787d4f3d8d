import { createRequire } from 'node:module'
import { codeOf, messageOf, Refusal } from '../../../did/refusal.ts'

export type Handle = Buffer

export interface Attribute {
  type: number
  value?: number | string | Buffer
}

export interface TokenInfo {
  label: string
  manufacturerID: string
  model: string
  serialNumber: string
  flags: number
}

/** The part of pkcs11js that is used. Its own types are absent wherever it is. */
export interface Cryptoki {
  load(path: string): void
  C_Initialize(): void
  C_Finalize(): void
  C_GetSlotList(withToken: boolean): Handle[]
  C_GetTokenInfo(slot: Handle): TokenInfo
  C_OpenSession(slot: Handle, flags: number): Handle
  C_Login(session: Handle, user: number, pin: string): void
  C_FindObjectsInit(session: Handle, template: Attribute[]): void
  C_FindObjects(session: Handle, limit: number): Handle[]
  C_FindObjectsFinal(session: Handle): void
  C_GetAttributeValue(session: Handle, object: Handle, template: Attribute[]): { value: Buffer }[]
  C_SignInit(session: Handle, mechanism: { mechanism: number }, key: Handle): void
  C_Sign(session: Handle, message: Buffer, signature: Buffer): Buffer
}

const INSTALL =
  'Run "npm install pkcs11js" in the project that depends on anp-node, or "npm install --global pkcs11js" if anp-node is global. It needs Python, make and a C++ compiler, and its install script must be allowed to run.'

function loadBinding(): Cryptoki {
  try {
    const { PKCS11 } = createRequire(import.meta.url)('pkcs11js') as { PKCS11: new () => Cryptoki }
    return new PKCS11()
  } catch (error) {
    const [reason = ''] = messageOf(error).split('\n')
    const absent = codeOf(error) === 'MODULE_NOT_FOUND' && reason.includes("'pkcs11js'")
    const state = absent ? 'is not installed' : `does not load: ${reason}`
    throw new Refusal('unsupported', `PKCS#11 needs the package pkcs11js, which ${state}`, { hint: INSTALL })
  }
}

export function loadModule(path: string): Cryptoki {
  const cryptoki = loadBinding()
  try {
    cryptoki.load(path)
  } catch (error) {
    throw new Refusal('not_found', `the PKCS#11 module ${path} does not load: ${messageOf(error)}`, {
      hint: "Set module-path to the device's PKCS#11 library.",
    })
  }
  cryptoki.C_Initialize()
  return cryptoki
}
