import type { Task } from '../client/delegate.ts'

type Lacks = NonNullable<Task['lacks']>

const NAMES = { anp: 'plain ANP', a2a: 'A2A' }
const LACKS: Record<Lacks[number], string> = {
  terms: 'no agreed terms',
  receipt: 'no signed receipt',
  safe_retry: 'no safe retry',
}

export const protocolText = (protocol: keyof typeof NAMES): string => NAMES[protocol]

/** How a task travels where the other party runs no anp-node, and what it therefore does not have. */
export function bridgeText({ bridge, lacks = [] }: Pick<Task, 'bridge' | 'lacks'>): string | undefined {
  return bridge && `${NAMES[bridge]}, with ${lacks.map((one) => LACKS[one]).join(', ')}`
}
