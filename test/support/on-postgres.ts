// Has every home of a sandbox keep its node in PostgreSQL.
import { beforeEach, inject } from 'vitest'
import { requireThat } from '../system/support.ts'

const url = inject('postgres')
if (url !== undefined) process.env.TEST_STORE = url
beforeEach((context) => requireThat(context, url !== undefined, 'PostgreSQL'))
