export const MESSAGES_ROUTES = {
  'messages.get': 'GET /v1/messages/{id}',
  'messages.list': 'GET /v1/messages',
  'messages.remove': 'DELETE /v1/messages/{id}',
  'messages.send': 'POST /v1/messages',
} as const
