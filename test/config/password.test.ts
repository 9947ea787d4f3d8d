import { expect, test } from 'vitest'
import { withoutPassword } from '../../config/sections/store.ts'

test.for([
  ['postgres://me@db:5432/anp', 'postgres://me@db:5432/anp'],
  ['postgres://me:s@c/r:t@db:5432/anp', 'postgres://me:…@db:5432/anp'],
  ['postgres://me@work:secret@db/anp', 'postgres://me@work:…@db/anp'],
  ['postgres://me:apassword=1@db/anp', 'postgres://me:…@db/anp'],
  ['postgres://db:5432/anp?password=a@b&schema=s', 'postgres://db:5432/anp?password=…&schema=s'],
  ['postgres://db/anp?schema=s&sslpassword=secret', 'postgres://db/anp?schema=s&sslpassword=…'],
  ['host=db,password=secret', 'host=db,password=…'],
  ['postgres://db/anp?sslmode=require,password=secret', 'postgres://db/anp?sslmode=require,password=…'],
  ['postgres://db/anp?db-password=secret&a=b', 'postgres://db/anp?db-password=…&a=b'],
  ['host=db password = secret', 'host=db password =…'],
])('%s is shown as %s', ([url, shown]) => {
  expect(withoutPassword(url!)).toBe(shown)
})
