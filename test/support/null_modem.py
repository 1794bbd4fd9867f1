"""Joins two pseudo-terminals as a serial cable would, and prints their paths."""

import os
import select
import tty

(near, near_line), (far, far_line) = os.openpty(), os.openpty()
for line in (near_line, far_line):
    tty.setraw(line)
print(os.ttyname(near_line), os.ttyname(far_line))
while True:
    for source in select.select([near, far], [], [])[0]:
        os.write(far if source == near else near, os.read(source, 4096))
