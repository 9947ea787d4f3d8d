import type { Command } from 'commander'

export function addHub(_program: Command): void {}
