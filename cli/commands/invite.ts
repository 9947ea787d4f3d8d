import type { Command } from 'commander'

export function addInvite(_program: Command): void {}
