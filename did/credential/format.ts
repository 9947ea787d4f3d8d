import type { JsonObject } from '../json.ts'

/** `jwt` is VC 1.1; the other two are VC 2.0. */
export const CREDENTIAL_FORMATS = ['jwt', 'vc+jwt', 'eddsa-jcs-2022'] as const
export type CredentialFormat = (typeof CREDENTIAL_FORMATS)[number]

/** A compact JWT, or an object with a proof. */
export type Secured = string | JsonObject

export const CONTEXT_V1 = 'https://www.w3.org/2018/credentials/v1'
export const CONTEXT_V2 = 'https://www.w3.org/ns/credentials/v2'

/** What tells a credential from a presentation, in every format. */
export const KINDS = {
  vc: { noun: 'credential', type: 'VerifiableCredential', signer: 'issuer', purpose: 'assertionMethod' },
  vp: { noun: 'presentation', type: 'VerifiablePresentation', signer: 'holder', purpose: 'authentication' },
} as const
export type Kind = keyof typeof KINDS
