export const ATTACHMENTS_ROUTES = {} as const
