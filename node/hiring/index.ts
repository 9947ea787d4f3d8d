import type { Directory } from '../directory/index.ts'
import type { Reputation } from '../reputation/index.ts'

export const hiringOperations = {}

export function addHiring(_directory: Directory, _reputation: Reputation): void {}
