// Files are read and written by the CLI, so the daemon never parses another tool's format. It sees only records.
import type { Spaces } from '../spaces/index.ts'
import { exportOperations } from './export.ts'
import { addImportRoute, type Formats, importOperations } from './import-route.ts'

export type { Imported } from './wire.ts'

export const formatsOperations = { ...importOperations, ...exportOperations }

export function addFormats(spaces: Spaces): void {
  const formats: Formats = { spaces, progress: new Map() }
  spaces.core.api.add(formatsOperations, formats)
  addImportRoute(formats)
}
