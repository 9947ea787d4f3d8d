import type { Command } from 'commander'

export function addReputation(_program: Command): void {}
