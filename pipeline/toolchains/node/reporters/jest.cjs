const { send, brief } = require('./channel.cjs')

module.exports = class {
  onTestStart(test) {
    send('started', test.path)
  }

  onTestCaseResult() {
    send('alive')
  }

  onTestResult(test, result) {
    const name = result.displayName?.name ?? result.displayName
    const broken = result.testExecError ? [result.failureMessage ?? result.testExecError.message] : []
    for (const it of result.testResults) {
      const outcome = it.status === 'failed' || broken.length ? 'failed' : it.status === 'passed' ? 'passed' : 'skipped'
      const id = [...it.ancestorTitles, it.title].join(' > ') + (name ? ` [${name}]` : '')
      send('test', test.path, id, outcome, brief([...it.failureMessages, ...broken]))
    }
    if (broken.length && !result.testResults.length) send('unloadable', test.path, brief(broken))
    send('finished', test.path)
  }

  onRunComplete() {
    send('ended')
  }

  getLastError() {}
}
