import type { Command } from 'commander'

export function addMessage(_program: Command): void {}
