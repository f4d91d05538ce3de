"""An inference service to rehearse against, which listens on loopback only.

    pip install aiohttp onnx onnxruntime
    python examples/inference_service.py

Each POST's body is taken as an image and passed through a small convolutional network in ONNX Runtime. The
weights are random, so the answers mean nothing, but the work is real. Each worker serves one task at a time,
first come, first served, as a server does whose `scheduling` is `fifo` and whose `cores` are the workers.
"""

import argparse
import asyncio
import itertools
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
from aiohttp import web
from onnx import TensorProto, helper, numpy_helper

IMAGE = (1, 3, 224, 224)
# About 0.9 billion multiplications for an image, or half of ResNet-18's.
CHANNELS = (3, 32, 64, 64, *[128] * 7)
STRIDES = (2, 2, 1, 2, *[1] * 6)


def network() -> onnxruntime.InferenceSession:
    random, nodes, weights = np.random.default_rng(0), [], []
    for layer, ((before, after), stride) in enumerate(
        zip(itertools.pairwise(CHANNELS), STRIDES, strict=True)
    ):
        values = random.normal(0, (2 / (9 * before)) ** 0.5, (after, before, 3, 3))
        weights.append(numpy_helper.from_array(values.astype(np.float32), f"w{layer}"))
        shape = {"strides": [stride] * 2, "pads": [1] * 4}
        nodes.append(helper.make_node("Conv", [f"x{layer}", f"w{layer}"], [f"y{layer}"], **shape))
        nodes.append(helper.make_node("Relu", [f"y{layer}"], [f"x{layer + 1}"]))
    nodes.append(helper.make_node("GlobalAveragePool", [f"x{len(STRIDES)}"], ["scores"]))
    image = helper.make_tensor_value_info("x0", TensorProto.FLOAT, IMAGE)
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, (1, CHANNELS[-1], 1, 1))
    graph = helper.make_graph(nodes, "classifier", [image], [scores], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a task uses one core
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def service(workers: int) -> web.Application:
    session, pool = network(), ThreadPoolExecutor(workers)

    def infer(body: bytes) -> tuple[int, float]:
        start_s = time.perf_counter()
        image = np.resize(np.frombuffer(body, np.uint8), IMAGE).astype(np.float32) / 255
        label = int(session.run(None, {"x0": image})[0].argmax())
        return label, time.perf_counter() - start_s

    async def answer(request: web.Request) -> web.Response:
        label, run_s = await asyncio.get_running_loop().run_in_executor(pool, infer, await request.read())
        # The header is optional. It lets `offramp rehearse --alone` tell work from the network's jitter.
        return web.json_response({"label": label}, headers={"Server-Timing": f"cpu;dur={1e3 * run_s:.3f}"})

    application = web.Application(client_max_size=100 * 10**6)
    application.router.add_post("/infer", answer)
    return application


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve an ONNX Runtime inference on loopback.")
    parser.add_argument("--port", type=int, default=8750, help="0 takes any free one")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    application, listener = service(arguments.workers), socket.create_server(("127.0.0.1", arguments.port))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/infer", flush=True)
    web.run_app(application, sock=listener, print=None, access_log=None)
