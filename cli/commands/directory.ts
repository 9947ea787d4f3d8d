import type { Command } from 'commander'

export function addDirectory(_program: Command): void {}
