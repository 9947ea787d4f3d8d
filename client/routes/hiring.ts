export const HIRING_ROUTES = {
  'agents.find': 'POST /v1/find',
  'tasks.hire': 'POST /v1/hire',
} as const
