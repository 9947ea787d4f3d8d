// Letta's Agent File: versions 1 and 2 are read, and 2 is written.
import { isObject } from '../../../did/json.ts'
import { isSkill } from '../agent-skills.ts'
import { carriedBy } from '../fields.ts'
import { type Format, isMemory } from '../model.ts'
import { readLetta } from './read.ts'
import { BLOCK, VENDOR } from './shared.ts'
import { isMessage, writeLetta } from './write.ts'

export const letta: Format = {
  name: 'letta-af',
  aliases: ['af', 'letta'],
  detect: ({ document }) =>
    isObject(document) && (Array.isArray(document.agents) || Array.isArray(document.core_memory)),
  read: readLetta,
  writer: {
    takes: (entry) =>
      isMemory(entry) || isSkill(entry) || isMessage(entry) || /^(role|x-letta)\//.test(entry.key),
    carries: [...carriedBy(BLOCK.fields, VENDOR), 'channel'],
    write: writeLetta,
  },
}
