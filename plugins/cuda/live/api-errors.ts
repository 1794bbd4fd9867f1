// Failed calls of the runtime and the driver. libcuda leaves each in some variables, and calls an empty function.
import type { ApiFailure, HostProgram } from '../../api';
import { terminated } from './debug-api';
import { DriverGlobals, RUNTIME } from './driver-globals';

const MAX_TEXT = 1024;

export function watchApiErrors(host: HostProgram, report: (failure: ApiFailure) => void): () => void {
  const globals = new DriverGlobals(host);
  const text = (field: string): string => {
    const [address, size] = ['Addr', 'Size'].map((part) => globals.readLong(`ReportedDriverApiError${field}${part}`));
    return address && size ? terminated(host.readMemory(address, Math.min(Number(size), MAX_TEXT))) : '';
  };
  return host.addBreakpoint({
    location: { function: 'cudbgReportDriverApiError', library: RUNTIME },
    symbols: [],
    offersDevice: false,
    hit() {
      const [code, words] = [globals.readLong('ReportedDriverApiErrorCode'), text('String')];
      report({
        call: text('FuncName') || 'a call',
        error: `${text('Name') || 'error'} (${code})${words && `: ${words}`}`,
      });
    },
  });
}
