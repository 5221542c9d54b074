import { resolve } from 'node:path'
import channel from './channel.cjs'

const { send, brief } = channel

// One file a process: an event names the file in which a test was written, which may be a helper.
export default async function* (events) {
  const file = process.env.MINE_PRS_FILE
  const names = []
  let printed = ''
  let below = []
  send('started', file)
  for await (const { type, data } of events) {
    if (type === 'test:stderr') printed = (printed + data.message).slice(-4000)
    if (type === 'test:start') names.splice(data.nesting, Infinity, data.name)
    if (type !== 'test:pass' && type !== 'test:fail') continue
    send('alive')
    const error = data.details?.error
    if (!data.nesting && resolve(data.name) === file) {
      if (error) send('unloadable', file, brief([printed]))
      continue
    }
    const message = error ? brief([error.cause?.message ?? error.message]) : ''
    const id = [...names.slice(0, data.nesting), data.name].join(' > ')
    if (error?.failureType === 'hookFailed') {
      below = below.map((it) => (it[0].startsWith(`${id} > `) ? [it[0], 'failed', message] : it))
    }
    const skipped = data.skip !== undefined || data.todo !== undefined
    if (data.details?.type !== 'suite') below.push([id, skipped ? 'skipped' : error ? 'failed' : 'passed', message])
    if (!data.nesting) for (const result of below.splice(0)) send('test', file, ...result)
  }
  send('finished', file)
  send('ended')
}
