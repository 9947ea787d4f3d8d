import type { Settings } from '../../config/settings.ts'
import { checkRule } from '../identity/index.ts'
import { INVITED, MEMBERS } from './access.ts'

/** It runs before a first start saves its flags. */
export function checkDirectorySettings({ directory }: Settings, isNew: boolean): void {
  for (const who of directory.allow) checkRule(who, !isNew, 'join the directory', INVITED)
  for (const who of directory.readers) checkRule(who, !isNew, 'read the directory', MEMBERS)
}
