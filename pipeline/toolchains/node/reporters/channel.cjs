// Events go to descriptor 3, a line of JSON each, where nothing that a test prints can get between them.
const { readSync, writeSync } = require('node:fs')

exports.send = (...event) => {
  const line = Buffer.from(JSON.stringify(event) + '\n')
  for (let at = 0; at < line.length; ) at += writeSync(3, line, at)
}

// A line of JSON from descriptor 4; nothing once that is closed.
exports.receive = () => {
  const [chunks, buffer] = [[], Buffer.alloc(65536)]
  for (let size; (size = readSync(4, buffer)); ) {
    chunks.push(buffer.toString('latin1', 0, size))
    if (buffer[size - 1] === 10) return JSON.parse(chunks.join(''))
  }
}

exports.brief = (messages) =>
  messages
    .join('\n')
    .replace(/\u001b\[[\d;]*m/g, '')
    .replace(/^\s+at .*\n?/gm, '')
    .slice(0, 2000)
