import { LEFT_OUT } from './test/support/cuda-tools.cjs';

export default {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  testPathIgnorePatterns: LEFT_OUT,
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022', parser: { syntax: 'typescript' } } }] },
  moduleNameMapper: { '/load-addon$': '<rootDir>/test/support/load-addon.ts' },
  setupFilesAfterEnv: ['<rootDir>/test/support/each-test.ts'],
  reporters: ['default', '<rootDir>/test/support/summary-reporter.cjs'],
  // A test waits for events, so this is only how long a hang takes to show.
  testTimeout: 120_000,
  // Tests wait for clients and servers much of the time, so two cores carry three.
  maxWorkers: 3,
};
