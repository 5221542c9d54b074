import { writeSync } from 'node:fs'
import channel from './channel.cjs'

const { send, receive, brief } = channel
const errorsOf = (task) => (task.result?.errors ?? []).map((it) => `${it.name ?? 'Error'}: ${it.message}`)

// When a hook of a suite fails, vitest says that its tests were skipped, or that they passed.
function* cases(suite, names, inherited) {
  for (const task of suite.tasks ?? []) {
    const errors = [...errorsOf(task), ...inherited]
    if (task.type === 'suite') {
      yield* cases(task, [...names, task.name], errors)
      continue
    }
    const state = task.result?.state
    const skipped = !inherited.length && (state === 'skip' || ['skip', 'todo'].includes(task.mode))
    const outcome = skipped ? 'skipped' : state === 'pass' && !inherited.length ? 'passed' : 'failed'
    yield [[...names, task.name], outcome, outcome === 'failed' ? brief(errors) : '']
  }
}

const ended = (task) => ['pass', 'fail', 'skip'].includes(task.result?.state)

// A second run is as good as the first only where each file gets a new worker, and nothing is set up once for all.
const repeatable = ({ isolate, poolOptions, globalSetup }) =>
  isolate !== false && !Object.values(poolOptions ?? {}).some((it) => it?.isolate === false) && !globalSetup?.length

export default class {
  files = new Map()
  reported = new Set()

  finish(file) {
    if (this.reported.has(file.id)) return
    this.reported.add(file.id)
    const found = [...cases(file, [], errorsOf(file))]
    const project = file.projectName ? ` [${file.projectName}]` : ''
    for (const [names, ...result] of found) send('test', file.filepath, names.join(' > ') + project, ...result)
    if (!found.length && errorsOf(file).length) send('unloadable', file.filepath, brief(errorsOf(file)))
    send('finished', file.filepath)
  }

  start(file) {
    if (!this.files.has(file.id)) send('started', file.filepath)
    this.files.set(file.id, file)
  }

  plan(paths) {
    send('planned', paths)
    if (process.env.MINE_PRS_LIST) {
      send('ended')
      process.exit(0)
    }
  }

  onInit(vitest) {
    this.vitest = vitest
    const run = vitest.runFiles?.bind(vitest)
    if (!process.env.MINE_PRS_WAIT || !run || !vitest.setGlobalTestNamePattern || !vitest.runTestSpecifications) return
    vitest.runFiles = async (specifications, ...rest) => {
      const configs = [vitest.config, ...specifications.map((it) => it.project.config)]
      this.waits = configs.every(repeatable) && !configs.some((it) => it.testNamePattern)
      const result = await run(specifications, ...rest)
      while (this.waits) {
        send('ended', 'waiting')
        const { files, pattern } = receive() ?? process.exit(0)
        Object.assign(this, { files: new Map(), reported: new Set(), repeats: true })
        if (pattern) vitest.setGlobalTestNamePattern(new RegExp(pattern))
        else vitest.resetGlobalTestNamePattern()
        await run(specifications.filter((it) => files?.includes(it.moduleId) ?? true), ...rest)
      }
      return result
    }
  }

  // From vitest 3 on.
  onTestRunStart(specifications) {
    this.plan(specifications.map((it) => it.moduleId))
  }

  onTestModuleQueued(module) {
    this.start(module.task)
  }

  onTestModuleEnd(module) {
    this.finish(module.task)
  }

  onTestRunEnd(modules, errors) {
    this.onFinished(modules.map((it) => it.task), errors)
  }

  // Before vitest 3.
  onPathsCollected(paths = []) {
    this.plan(paths)
  }

  onCollected(files = []) {
    for (const file of files) this.start(file)
  }

  onTaskUpdate(packs) {
    send('alive')
    for (const [id, result] of packs) {
      if (this.files.has(id) && ended({ result })) this.finish(this.vitest.state.idMap.get(id))
    }
  }

  onFinished(files = [], errors = []) {
    // Outside any test, as when a worker can't start. Only a reporter would print them.
    if (errors.length) writeSync(2, brief(errors.map((it) => `${it?.message} ${it?.cause?.message ?? ''}`)) + '\n')
    // In a repeat, a file that was not started still has its last result.
    for (const file of files) if (ended(file) && (!this.repeats || this.files.has(file.id))) this.finish(file)
    if (!this.waits) send('ended')
  }
}
