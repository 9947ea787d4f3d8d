export const reputationSettings = {}
