// Loaded into a hub. A packet capture sees only the hub's own encryption, so this notes what the hub sees inside
// that: the start of whatever arrives on any libp2p stream, relayed or its own.
import { openSync, writeSync } from 'node:fs'
import { AbstractMessageStream } from '@libp2p/utils'

const file = openSync(process.env.TEST_TAP, 'a')
const onData = Reflect.get(AbstractMessageStream.prototype, 'onData')
AbstractMessageStream.prototype.onData = function (data) {
  writeSync(file, data.subarray(0, Math.min(data.byteLength, 4096)))
  onData.call(this, data)
}
