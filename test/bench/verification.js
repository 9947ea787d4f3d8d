import { join } from 'node:path'
import { startSide } from './process.js'

export async function benchVerification(folder, { rounds, profile }) {
  const measure = (name, cores) => {
    const side = startSide('verification-side.js', name, profile)
    return side
      .ask('measure', { folder: join(folder, name), rounds: Number(rounds), cores })
      .finally(() => side.close())
  }
  const usual = await measure('verification')
  // A node that believes itself on one core keeps every signature on its event loop.
  const alone = await measure('verification-alone', 1)
  return { ...usual, ratios: { ...usual.ratios, verificationOneThread: alone.ratios.verification } }
}
