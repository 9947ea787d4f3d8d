export const hiringSettings = {}
