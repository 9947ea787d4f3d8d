export { encodeList, expandList, isSet, LIST_ENTRIES } from './bitstring.ts'
export {
  type Credential,
  checkValidity,
  nameOf,
  readCredential,
  verifyCredentialSignature,
} from './credential.ts'
export { CREDENTIAL_FORMATS, type CredentialFormat, type Secured } from './format.ts'
export { type CredentialDraft, signCredential } from './issue.ts'
export { type PresentationDraft, signPresentation } from './present.ts'
export {
  isPresentation,
  type Presentation,
  readPresentation,
  verifyPresentationSignature,
} from './presentation.ts'
export type { StatusEntry } from './status-entry.ts'
export { readStatusList, type StatusList, type StatusListDraft, signStatusList } from './status-list.ts'
