// node run-bundled.js FOLDER [FLAGS]: runs test/FOLDER/main.ts.
import { pathToFileURL } from 'node:url'
import { bundle } from './bundle.js'

const [folder] = process.argv.splice(2, 1)
await import(pathToFileURL(await bundle(folder, folder)).href)
