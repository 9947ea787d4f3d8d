import { Serial } from '../core/serial.ts'
import { Table } from '../core/store/table.ts'
import type { Tasks } from '../tasks/index.ts'
import { Governed } from './active.ts'
import { checkGates } from './approval.ts'
import { candidateOperations } from './operations/candidates.ts'
import { gateOperations } from './operations/gates.ts'
import { lessonOperations } from './operations/lessons.ts'
import { skillOperations } from './operations/skills.ts'
import type { Skills } from './skills.ts'

export const skillsOperations = {
  ...skillOperations,
  ...candidateOperations,
  ...gateOperations,
  ...lessonOperations,
}

export async function addSkills(tasks: Tasks): Promise<void> {
  const { core, spaces } = tasks
  const skills: Skills = {
    core,
    spaces,
    tasks,
    gates: new Table('skill-gates/'),
    governed: new Governed(core),
    runs: new Serial(),
  }
  await skills.gates.load(core.store)
  spaces.checkGates = (turn, review, by, override) => checkGates(skills, turn, review, by, override)
  core.api.add(skillsOperations, skills)
}
