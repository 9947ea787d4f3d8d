export const REPUTATION_ROUTES = {
  'reputation.list': 'GET /v1/reputation',
  'reputation.raters': 'GET /v1/reputation/raters',
  'reputation.show': 'POST /v1/reputation/show',
  'reputation.trust': 'POST /v1/reputation/raters',
  'reputation.untrust': 'POST /v1/reputation/raters/remove',
  'tasks.rate': 'POST /v1/tasks/{id}/rating',
} as const
