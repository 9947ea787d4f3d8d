export const TRANSFERS_ROUTES = {
  'transfers.begin': 'POST /v1/export',
  'transfers.progress': 'GET /v1/import',
  'transfers.records': 'POST /v1/export/records',
  'transfers.sign': 'POST /v1/export/sign',
} as const
