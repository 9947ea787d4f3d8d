import { MEMORY_TOOLS } from './memory.ts'
import { NETWORK_TOOLS } from './network.ts'
import type { Tool } from './tool.ts'

export function toolsOf(readOnly: boolean | undefined, more: Record<string, Tool> = {}): [string, Tool][] {
  return Object.entries({ ...NETWORK_TOOLS, ...MEMORY_TOOLS, ...more }).filter(
    ([, tool]) => tool.isRead || !readOnly,
  )
}
