export const ATTACHMENTS_ROUTES = {
  'attachments.discard': 'DELETE /v1/attachments/{id}',
  'artifacts.fetch': 'POST /v1/artifacts/fetch',
  'state.drop': 'DELETE /v1/state/sent/{number}',
} as const
