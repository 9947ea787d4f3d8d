import type { Command } from 'commander'

export function addLedger(_program: Command): void {}
