"""Wall time of a whole check against the simulated driver: python -m benchmarks.check_time ENVIRONMENT..."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.native import build_driver

RUNS = 11


def seconds(environment: str, driver: Path, gpus: int) -> float:
    variables = {**os.environ, "LD_LIBRARY_PATH": str(driver), "SIM_COUNT": str(gpus)}
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "envcheck", "--python", environment], env=variables, capture_output=True
    )
    if done.returncode not in (0, 1):
        sys.exit(done.stderr.decode())
    return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        driver = build_driver(Path(folder))
        for environment in sys.argv[1:]:
            for gpus in (1, 8):
                median = statistics.median(seconds(environment, driver, gpus) for _ in range(RUNS))
                print(f"{Path(environment).name}, {gpus} GPU: {median:.2f} s")
