export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]

export const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]))

export const twoPlaces = (number) => Number(number.toFixed(2))
