import { messageOf } from '../../did/refusal.ts'
import type { Subject } from './subject.ts'

export const PROFILES = [
  'identity',
  'description',
  'auth',
  'core',
  'negotiation',
  'tasks',
  'credentials',
  'spaces',
  'a2a',
] as const
export type Profile = (typeof PROFILES)[number]

export interface Check {
  /** What must hold. */
  title: string
  /** Where that is written. */
  clause: string
  /** It passes unless it throws. */
  run(subject: Subject): Promise<unknown>
}

/** By their ids within a profile, in the order in which they run. */
export type Checks = Record<string, Check>

/** The peer does not offer what a check needs, or has not granted it. */
export class NotOffered extends Error {}

export class Failed extends Error {}

export function demand(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new Failed(otherwise)
}

export function offered<T>(value: T | undefined | false, otherwise: string): T {
  if (value === undefined || value === false) throw new NotOffered(otherwise)
  return value
}

/** What another check has judged. If that failed, this one has nothing to go on, and does not fail a second time for it. */
export function given<T>(earlier: Promise<T>, id: string): Promise<T> {
  return earlier.catch((error: unknown) => {
    throw error instanceof NotOffered ? error : new NotOffered(`it needs ${id} to pass: ${messageOf(error)}`)
  })
}

/** A step that runs once in each run, however many checks rest on it. */
export function once<T>(step: (subject: Subject) => Promise<T>): (subject: Subject) => Promise<T> {
  const done = new WeakMap<Subject, Promise<T>>()
  return (subject) => {
    if (!done.has(subject)) done.set(subject, step(subject))
    return done.get(subject) as Promise<T>
  }
}
