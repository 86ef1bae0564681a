"""Run pickled launches in Numba's CUDA simulator, which only a new process can turn on."""

import math
import os
import pickle
import sys
from pathlib import Path

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

from wheresplat.kernels.cuda import THREADS, grid_kernel

sys.setswitchinterval(10)  # its threads are Python's, so this makes `raise_to` atomic
path = Path(sys.argv[1])
launches = pickle.loads(path.read_bytes())
for kernel, items, arguments in launches.values():
    grid_kernel(kernel)[math.ceil(items / THREADS), THREADS](items, arguments)
path.write_bytes(pickle.dumps(launches))
