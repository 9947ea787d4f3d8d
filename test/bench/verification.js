import { startSide } from './process.js'

export function benchVerification(folder, { rounds, profile }) {
  const side = startSide('verification-side.js', 'verification', profile)
  return side.ask('measure', { folder, rounds: Number(rounds) }).finally(() => side.close())
}
