#pragma once

#include <set>

// The descriptors of this process that listen for TCP connections.
std::set<int> ListeningPorts();

// Makes the socket deaf to other machines, without disturbing the thread that accepts on it.
bool ConfineToLoopback(int fd);
