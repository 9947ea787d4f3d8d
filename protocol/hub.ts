import { hash } from 'node:crypto'

/** A place follows from the root key that first took it, so nobody can take another's. */
export function tenantUrl(hub: string, rootKey: string): string {
  return `${hub}/tenants/${hash('sha256', rootKey).slice(0, 20)}`
}
