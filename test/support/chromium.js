import { chromium } from 'playwright-core'

/** No name resolves but `*.test`, which leads to loopback as a rebound name would. */
export const launchChromium = (executablePath) =>
  chromium.launch({
    executablePath,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  })
