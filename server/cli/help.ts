export const HELP = `accel-server: a GDB remote protocol server for programs that span CPU and GPU

Usage:
  accel-server [OPTIONS] ADDRESS PROGRAM [ARG...]
  accel-server [OPTIONS] --attach ADDRESS PID
  accel-server [OPTIONS] --multi ADDRESS
  accel-server gdbserver [OPTIONS] [ADDRESS] [-- PROGRAM [ARG...]]     as lldb-server
  accel-server platform --listen ADDRESS [--server] [OPTIONS]          lldb's platform mode, on one port; also
                                                                       --public-port N, --gdbserver-port N, --socket-file FILE
  accel-server run [OPTIONS] -- PROGRAM [ARG...]                       run a job; a fault leaves a report and a core
  accel-server dump [--full] PID FILE                                  write a core of host and devices
  accel-server core ADDRESS FILE... [--exe PROGRAM] [--sysroot DIR]    serve it, or a vendor's dump with the host's core
  accel-server debug [--with gdb|lldb] PROGRAM [ARG...]                start a client too; also --attach PID..., --core DUMP,
                                                                       --no-companion, and the client's -ex, -batch, -o
  accel-server where [--name NAME] [PID...]                            merged stacks of a job, host and device
  accel-server where --merge [FILE|DIR...]                             the same, from the --json of several nodes
  accel-server dap [--with LLDB-DAP]                                   a debug adapter on stdio, for any editor
  accel-server doctor [--json]                                         say what works on this machine

ADDRESS is :PORT (loopback; 0 picks one), HOST:PORT, a Unix socket, a serial line, or - for stdio.

Devices:
  --device-view merged|separate   device threads beside the host's (default), or as a second target
                                  (also ACCEL_SERVER_DEVICE_VIEW)
  --device-url URL                what a client behind a forwarder dials for the second target
  --plugin NAME|PATH              load this plugin; repeatable. The default is every built-in one
  --no-plugins                    load none

Where:
  --again SECONDS                 sample twice, and say what has moved
  --full                          every frame of every thread
  --json, --html                  a snapshot to keep or merge; a page
  --out DIR                       write a file there
  --timeout SECONDS               how long a process's devices may take (60)

Run:
  --out DIR                       where HOST-PID.txt and HOST-PID.core go (here)
  --timeout SECONDS               report on a job that takes longer, and end it
  --dump none|small|full          which core (small)

Connections:
  --once                          exit when the first client has gone
  --multi                         start without a program; outlive programs for lldb, and for gdb's extended-remote
  --allow-user USER               admit another user of this machine; repeatable
  --fd N                          serve a socket that is already open
  --reverse-connect               dial ADDRESS instead of listening on it
  --named-pipe PATH, --pipe N     write the port there
  --packet-log FILE               log every packet; --remote-debug logs to stderr
  --debug[=remote,threads,all]    log packets, the kernel's events (default), or both
  --debug-file FILE               log there, not to stderr; --debug-format none leaves the times out
  --disable-packet A,B            act as if vCont, vConts, Tthread, qC, qfThreadInfo or T were unknown

Programs:
  --attach PID|NAME               in the gdbserver form, the process to attach to
  --wrapper COMMAND... --         run programs through a command that ends by executing them
  --env NAME=VALUE                set a variable for programs; repeatable
  --no-disable-randomization      leave address randomization on
  --no-startup-with-shell         start the first program directly, not through $SHELL
  --no-escape-args                let that shell expand the first program's arguments
  --setsid                        run the server in a session of its own

  --help, --version
`;
