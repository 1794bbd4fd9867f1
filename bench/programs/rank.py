# A rank of 17 threads, which all sleep.
import os
import threading

never = threading.Event()
for _ in range(16):
    threading.Thread(target=never.wait, daemon=True).start()
os.write(1, b"ready\n")
os.read(0, 1)
