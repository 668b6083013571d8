"""Spreads one `waystone history export` over a Dask cluster.

    python export-dask.py SCHEDULER SHARDS 2024-03-01..2024-03-31 --table logs --out /shared/logs/

Every worker needs `waystone` on its path, and must see the folder. Use a few times more shards than workers, so that
a slow or lost worker holds little back. Waystone uses all the cores of a machine, so start workers with --nthreads 1.
"""

import subprocess
import sys

from distributed import Client


def export(*arguments):
    done = subprocess.run(["waystone", "history", "export", *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


if __name__ == "__main__":
    scheduler, count, *arguments = sys.argv[1:]
    with Client(scheduler) as client:
        # To run a shard again is safe: it skips the chunks that are whole, and continues the one that is not.
        shards = [
            client.submit(export, *arguments, "--shard", f"{index}/{count}", retries=3, pure=False)
            for index in range(int(count))
        ]
        client.gather(shards)
        # With no --shard and nothing left to write, this only checks that the folder is one linked chain.
        print(client.submit(export, *arguments, pure=False).result(), end="")
