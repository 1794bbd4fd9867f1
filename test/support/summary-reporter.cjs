// Ends the run with one plain line, after naming every test that did not run.
const { LEFT_OUT } = require('./cuda-tools.cjs');

module.exports = class SummaryReporter {
  onRunComplete(_, run) {
    const skipped = run.testResults
      .flatMap((file) => file.testResults)
      .filter(({ fullName }) => fullName.includes('NOT RUN'));
    for (const { fullName } of skipped) console.log(`*** WARNING: ${fullName}`);
    for (const file of LEFT_OUT) console.log(`*** WARNING: ${file} (NOT RUN: cuda-gdb could not be fetched)`);
    const failed = run.numFailedTests + run.numRuntimeErrorTestSuites;
    console.log(`${run.numPassedTests} passed, ${failed} failed, ${run.numPendingTests} skipped`);
  }
};
