export const BRIDGES_ROUTES = {
  'bridges.add': 'POST /v1/bridges',
  'bridges.list': 'GET /v1/bridges',
  'bridges.remove': 'DELETE /v1/bridges/{name}',
  'bridges.show': 'GET /v1/bridges/{peer}',
  'conformance.run': 'POST /v1/conformance',
  'offers.wrap': 'POST /v1/offers/wrap',
} as const
