// Ends the run with one plain line, after naming every test that did not run.
module.exports = class SummaryReporter {
  onRunComplete(_, run) {
    const skipped = run.testResults
      .flatMap((file) => file.testResults)
      .filter(({ title }) => title.includes('NOT RUN'));
    for (const { fullName } of skipped) console.log(`*** WARNING: ${fullName}`);
    const failed = run.numFailedTests + run.numRuntimeErrorTestSuites;
    console.log(`${run.numPassedTests} passed, ${failed} failed, ${run.numPendingTests} skipped`);
  }
};
