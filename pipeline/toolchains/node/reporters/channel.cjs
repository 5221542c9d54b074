// Events go to descriptor 3, a line of JSON each, where nothing that a test prints can get between them.
const { writeSync } = require('node:fs')

exports.send = (...event) => {
  const line = Buffer.from(JSON.stringify(event) + '\n')
  for (let at = 0; at < line.length; ) at += writeSync(3, line, at)
}

exports.brief = (messages) =>
  messages
    .join('\n')
    .replace(/\u001b\[[\d;]*m/g, '')
    .replace(/^\s+at .*\n?/gm, '')
    .slice(0, 2000)
