"""Child program, run by the interpreter under test (2.7, or 3.5 and later): compute on every GPU.

The argument names the framework. All inputs are ones, so each result has a known sum.
"""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

from channel import Lane, StageFailed, serve

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

SIDE, IMAGE, CHANNELS, FILTER = 64, 16, 8, 3
MATMUL_SUM = SIDE**3
CONVOLUTION_SUM = (IMAGE - FILTER + 1) ** 2 * CHANNELS * (FILTER**2 * CHANNELS)


class Torch(object):
    def __init__(self):
        # type: () -> None
        import torch

        self.torch = torch

    def devices(self):
        # type: () -> list[str]
        self.torch.cuda.init()  # raises with the reason, where is_available() only says no
        return ["cuda:%d" % n for n in range(self.torch.cuda.device_count())]

    def matmul(self, device):
        # type: (str) -> float
        matrix = self.torch.ones(SIDE, SIDE, device=device)
        return float(matrix.mm(matrix).sum())

    def convolution(self, device):
        # type: (str) -> float
        image = self.torch.ones(1, CHANNELS, IMAGE, IMAGE, device=device)
        weights = self.torch.ones(CHANNELS, CHANNELS, FILTER, FILTER, device=device)
        return float(self.torch.nn.functional.conv2d(image, weights).sum())


class Tensorflow(object):
    """Uses sessions, which every release has, with the default grab of all memory."""

    def __init__(self):
        # type: () -> None
        import tensorflow

        self.tf = getattr(getattr(tensorflow, "compat", None), "v1", tensorflow)

    def devices(self):
        # type: () -> list[str]
        from tensorflow.python.client import device_lib

        return [device.name for device in device_lib.list_local_devices() if device.device_type == "GPU"]

    def total(self, device, operation, *shapes):
        # type: (str, Callable[..., Any], *tuple[int, ...]) -> float
        import numpy

        with self.tf.Graph().as_default(), self.tf.device(device):
            # Constants would be folded on the CPU before the GPU saw them.
            inputs = [self.tf.placeholder(self.tf.float32, shape) for shape in shapes]
            result = operation(*inputs)
            with self.tf.Session() as session:
                feed = {tensor: numpy.ones(tensor.shape.as_list()) for tensor in inputs}
                return float(session.run(result, feed).sum())

    def matmul(self, device):
        # type: (str) -> float
        return self.total(device, self.tf.matmul, (SIDE, SIDE), (SIDE, SIDE))

    def convolution(self, device):
        # type: (str) -> float
        return self.total(
            device,
            lambda image, weights: self.tf.nn.conv2d(image, weights, [1, 1, 1, 1], "VALID"),
            (1, IMAGE, IMAGE, CHANNELS),
            (FILTER, FILTER, CHANNELS, CHANNELS),
        )


def attempt(lane, stage, call, work, *arguments):
    # type: (Lane, str, str, Callable[..., Any], *Any) -> Any
    lane.begin(stage)
    lane.calling(call)
    try:
        return work(*arguments)
    except (Exception, SystemExit) as error:
        raise StageFailed("failed", "%s: %s" % (type(error).__name__, error))


def compute(lane, framework, device):
    # type: (Lane, Any, str) -> None
    for stage, expected in (("matmul", MATMUL_SUM), ("convolution", CONVOLUTION_SUM)):
        total = attempt(lane, stage, "%s on %s" % (stage, device), getattr(framework, stage), device)
        if not abs(total - expected) <= expected / 100.0:  # written so that NaN fails
            raise StageFailed("corrupted", "the result sums to %s, not %s" % (total, expected))
        lane.end(call=lane.call)


def run(lane, name):
    # type: (Lane, str) -> None
    framework = attempt(lane, "import", "import " + name, {"torch": Torch, "tensorflow": Tensorflow}[name])
    lane.end()
    devices = attempt(lane, "devices", "listing GPUs", framework.devices)
    if not devices:
        raise StageFailed("failed", "it sees no GPU")
    lane.end()
    for device in devices:
        compute(lane, framework, device)


if __name__ == "__main__":
    # The framework must not import this folder's modules in place of its own.
    here = os.path.realpath(sys.path[0])
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    serve(lambda: Lane("framework").run(run, sys.argv[1]))
