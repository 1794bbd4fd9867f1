// One lane's frames with their variables, for a reader who has no debugger at hand.
import { messageOf } from '../../target/errors';
import { valueNamed } from '../model/expression/names';
import { scopesAt } from '../model/expression/scope';
import { formatter } from '../model/expression/terms';
import { isMissingValue, type Lane } from '../model/lane';

/** Of a deep recursion, the rest is in the core. */
const MAX_FRAMES_SHOWN = 32;

export function describeFrames(lane: Lane): string[] {
  const frames = lane.frames();
  const lines = frames.slice(0, MAX_FRAMES_SHOWN).flatMap((frame) => {
    const module = lane.model.modules.at(frame.lookupPc);
    const sources = module?.describe(frame.lookupPc) ?? [];
    return scopesAt(module, frame.lookupPc).flatMap((scope, i) => {
      const variables = scope.localNames().map((name) => {
        try {
          return `  ${name} = ${formatter(valueNamed(name, scope, 0))({ lane, frame })}`;
        } catch (error) {
          if (!isMissingValue(error)) throw error;
          return `  ${name} = <${messageOf(error)}>`;
        }
      });
      const { function: name = '??', place = '' } = sources[i] ?? {};
      return [`${name} ${place}`.trim(), ...variables];
    });
  });
  return frames.length > MAX_FRAMES_SHOWN ? [...lines, `... and ${frames.length - MAX_FRAMES_SHOWN} more`] : lines;
}
