export const ATTACHMENTS_ROUTES = { 'artifacts.fetch': 'POST /v1/artifacts/fetch' } as const
