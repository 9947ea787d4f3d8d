// libp2p needs this, and Node 20 lacks it. Without it nodes start, but every dial fails as a reset.
if (!('withResolvers' in Promise)) {
  Object.defineProperty(Promise, 'withResolvers', {
    configurable: true,
    writable: true,
    value() {
      const parts: Record<string, unknown> = {}
      parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }))
      return parts
    },
  })
}

export {}
