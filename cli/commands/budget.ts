import type { Command } from 'commander'

export function addBudget(_program: Command): void {}
