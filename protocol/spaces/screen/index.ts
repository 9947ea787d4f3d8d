export { findSecret, type Secret, secretIn } from './secrets.ts'
export { findSignals, type Signal } from './signals.ts'
