set sysroot /
set breakpoint pending on
set print thread-events off
target remote | accel-server - ./host
break kernel.c:9 if blockIdx.x == 1 && threadIdx.x == 3
continue
backtrace
delete
up
finish
until 26
next
print partial[0]@8
monitor where
continue
