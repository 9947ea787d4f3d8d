export { findSecret, type Secret } from './secrets.ts'
export { findSignals, type Signal } from './signals.ts'
export { SecretScanner } from './stream.ts'
