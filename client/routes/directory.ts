export const DIRECTORY_ROUTES = {
  'directory.admit': 'POST /v1/directory/admit',
  'directory.federate': 'POST /v1/directories/federate',
  'directory.join': 'POST /v1/directories/join',
  'directory.leave': 'POST /v1/directories/leave',
  'directory.list': 'GET /v1/directories',
  'directory.members': 'GET /v1/directory/members',
  'directory.remove': 'POST /v1/directory/remove',
  'directory.rules': 'GET /v1/directory/rules',
  'directory.unfederate': 'POST /v1/directories/unfederate',
} as const
