export const HUB_ROUTES = {
  'hub.admit': 'POST /v1/hub/admit',
  'hub.list': 'GET /v1/hub/tenants',
  'hub.remove': 'POST /v1/hub/remove',
  'hub.rules': 'GET /v1/hub/rules',
} as const
