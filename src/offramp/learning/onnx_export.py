"""A model as an ONNX graph, which runs without Offramp."""

import json

import numpy as np

from offramp import __version__
from offramp.errors import import_extra
from offramp.learning.model import Model, cuts

OPSET = 17
IR_VERSION = 8  # the one that came with opset 17; a later one would shut out older runtimes


def to_onnx(model: Model) -> bytes:
    """From `observations` in natural units to `action` and `outputs`, as `Model.act` and `.outputs`."""
    onnx = import_extra("onnx", "onnx")
    helper, types = onnx.helper, onnx.TensorProto
    node = helper.make_node
    constants = {"offset": model.offset, "scale": model.scale}
    nodes = [
        node("Sub", ["observations", "offset"], ["centred"]),
        node("Div", ["centred", "scale"], ["in.0"]),
    ]
    for k, (weights, biases) in enumerate(model.network):
        constants |= {f"weights.{k}": weights, f"biases.{k}": biases}
        is_last = k == len(model.network) - 1
        nodes.append(
            node("Gemm", [f"in.{k}", f"weights.{k}", f"biases.{k}"], ["outputs" if is_last else f"sum.{k}"])
        )
        if not is_last:
            nodes.append(node("Relu", [f"sum.{k}"], [f"in.{k + 1}"]))

    action = helper.make_tensor_value_info("action", types.INT64, ["rows"])
    if model.settings.algorithm == "dqn":
        nodes.append(node("ArgMax", ["outputs"], ["action"], axis=1, keepdims=0))
    elif model.settings.algorithm == "ddpg":
        constants |= {"cuts": cuts(model.action_count), "across": np.array([1], np.int64)}
        nodes += [
            node("Greater", ["outputs", "cuts"], ["above"]),
            node("Cast", ["above"], ["passed"], to=types.INT64),
            node("ReduceSum", ["passed", "across"], ["action"], keepdims=0),
        ]
    else:
        action = helper.make_tensor_value_info("action", types.FLOAT, ["rows", model.action_count])
        nodes.append(node("Tanh", ["outputs"], ["action"]))

    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info("observations", types.FLOAT, ["rows", len(model.features)])],
        [
            action,
            helper.make_tensor_value_info("outputs", types.FLOAT, ["rows", len(model.network[-1].biases)]),
        ],
        [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    exported = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="offramp",
        producer_version=__version__,
    )
    helper.set_model_props(
        exported, {"features": json.dumps(model.features), "settings": model.settings.model_dump_json()}
    )
    return exported.SerializeToString()
