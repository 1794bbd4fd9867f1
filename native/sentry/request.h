// The command line of `run`, as far as it can be taken without Node. It agrees with OPTIONS in server/cli/run.ts.
#pragma once

namespace sentry {

struct Request {
  // How many of the last arguments are the program's.
  int program_arguments;
  // False if there is anything to refuse or to warn of, or a plugin to load. Node then reads the command line.
  bool is_plain = true;
  const char* directory = ".";
  const char* dump = "small";
  double seconds = 0;
  bool has_plugins = true;
};

Request ParseRequest(int argc, char** argv);

// Makes the directory, and its name absolute. Returns whether files can be written there.
bool PrepareDirectory(Request& request);

}  // namespace sentry
