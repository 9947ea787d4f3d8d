import type { Command } from 'commander'

export function addDirectoryCrawl(_directory: Command): void {}
