export const ledgerSettings = {}
