"""A CuPy kernel asks Python for distances, in batches, and logs them to a file."""

import tempfile

import numpy as np

import rocalloc
from rocalloc.adapters.cupy import raw_kernel

CODE = r"""
#include <rocalloc.h>

struct Point { int id; double x, y; };

extern "C" __global__ void measure(rocalloc::Client host, rocalloc::File log) {
  const int id = blockIdx.x * blockDim.x + threadIdx.x;
  host.fprintf(log, "%d: %g\n", id, host.call<double>(7, Point{id, 3.0 * id, 4.0 * id}));
}
"""
POINT = np.dtype([("id", np.int32), ("x", np.float64), ("y", np.float64)], align=True)

with tempfile.TemporaryFile("w+") as log, rocalloc.Server() as server:

    @server.handler(7, request=POINT, reply=np.float64)
    def distances(points: np.ndarray) -> np.ndarray:  # the requests of many waves at once
        return np.asarray(np.hypot(points["x"], points["y"]))

    raw_kernel(CODE, "measure")((16,), (256,), (server.client, np.uint32(server.share(log))))
    server.wait()

    log.seek(0)
    lines = log.read().splitlines()
    print(len(lines), "lines, among them", next(line for line in lines if line.startswith("10:")))
