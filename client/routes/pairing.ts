export const PAIRING_ROUTES = {
  'invitations.create': 'POST /v1/invitations',
  'invitations.join': 'POST /v1/join',
  'invitations.list': 'GET /v1/invitations',
  'invitations.revoke': 'DELETE /v1/invitations/{id}',
} as const
