# Four workers meet at a barrier, but one of them waits for a line of input first. With `ranks` they set their own.
import multiprocessing
import os
import sys
import threading


def load_batch():
    os.read(0, 1)  # @odd


def work(rank, barrier, results):
    if sys.argv[1:]:
        os.environ.update(RANK=str(rank), WORLD_SIZE="4")
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    os.write(1, b"worker %d is process %d\n" % (rank, os.getpid()))
    if rank == 2:
        load_batch()
    barrier.wait()  # @barrier
    results.put(rank)


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    barrier, results = context.Barrier(4), context.SimpleQueue()
    workers = [context.Process(target=work, args=(rank, barrier, results)) for rank in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    print("sum", sum(results.get() for _ in workers))
