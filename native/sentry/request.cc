#include "request.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace sentry {
namespace {

bool TakeOption(Request& request, std::string_view name, const char* value) {
  if (!value || *value == '\0' || *value == '-') return false;
  if (name == "--out") return (request.directory = value);
  if (name == "--dump") {
    std::string_view kind = request.dump = value;
    return kind == "none" || kind == "small" || kind == "full";
  }
  if (name != "--timeout" || value[strspn(value, "0123456789.")] != '\0') return false;
  char* end;
  request.seconds = strtod(value, &end);
  return *end == '\0' && request.seconds > 0 && std::isfinite(request.seconds);
}

}  // namespace

Request ParseRequest(int argc, char** argv) {
  Request request{};
  int i = 2;
  while (i < argc && argv[i][0] == '-') {
    const char* option = argv[i++];
    if (strcmp(option, "--") == 0) break;
    if (strcmp(option, "--no-plugins") == 0) {
      request.has_plugins = false;
      continue;
    }
    size_t length = strcspn(option, "=");
    request.is_plain &= TakeOption(request, {option, length}, option[length] ? option + length + 1 : argv[i++]);
  }
  request.program_arguments = argc - i;
  request.is_plain &= request.program_arguments > 0;
  return request;
}

bool PrepareDirectory(Request& request) {
  const char* given = request.directory;
  const char* base = *given == '/' ? "" : getcwd(nullptr, 0);
  bool is_base = strcmp(given, ".") == 0;
  char* path;
  if (!base || asprintf(&path, "%s%s%s/", base, strlen(base) > 1 && !is_base ? "/" : "", is_base ? "" : given) < 0)
    return false;
  for (char* slash = path; access(path, F_OK) < 0 && (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(path, 0777);
    *slash = '/';
  }
  bool is_usable = access(path, W_OK | X_OK) == 0;
  path[strlen(path) - 1] = '\0';
  // Node would take `..` out without regard to links.
  request.directory = strstr(path, "/..") ? realpath(path, nullptr) : path;
  return is_usable && request.directory;
}

}  // namespace sentry
