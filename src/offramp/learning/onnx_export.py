"""A model as an ONNX graph, which runs without Offramp."""

import json

import numpy as np

from offramp import __version__
from offramp.errors import import_extra
from offramp.learning.model import Model, centres, cuts
from offramp.learning.spaces import FORBIDDEN

OPSET = 17
IR_VERSION = 8  # the one that came with opset 17; a later one would shut out older runtimes


def to_onnx(model: Model) -> bytes:
    """The model as a graph from `observations`, and `allowed` if it has masks, to `action` and `outputs`."""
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

    choices, reals, is_ddpg = model.action_count, model.real_count, model.settings.algorithm == "ddpg"
    value = helper.make_tensor_value_info
    inputs = [value("observations", types.FLOAT, ["rows", len(model.features)])]
    if model.masked:
        inputs.append(value("allowed", types.BOOL, ["rows", choices]))
    if not choices:
        nodes.append(node("Tanh", ["outputs"], ["action"]))
    elif is_ddpg and not model.masked:
        constants |= {"cuts": cuts(choices), "across": np.array([1], np.int64)}
        nodes += [
            node("Greater", ["outputs", "cuts"], ["above"]),
            node("Cast", ["above"], ["passed"], to=types.INT64),
            node("ReduceSum", ["passed", "across"], ["action"], keepdims=0),
        ]
    else:
        scores = "scores" if is_ddpg or reals else "outputs"
        if is_ddpg:
            constants["centres"] = centres(choices)
            nodes += [
                node("Tanh", ["outputs"], ["point"]),
                node("Sub", ["point", "centres"], ["gaps"]),
                node("Abs", ["gaps"], ["distances"]),
                node("Neg", ["distances"], [scores]),
            ]
        elif reals:
            constants["widths"] = np.array([choices, reals], np.int64)
            nodes.append(node("Split", ["outputs", "widths"], [scores, "raw"], axis=1))
        if model.masked:
            constants["forbidden"] = np.array(FORBIDDEN)
            nodes.append(node("Where", ["allowed", scores, "forbidden"], [scores := "allowed_scores"]))
        nodes.append(
            node("ArgMax", [scores], ["choice" if reals else "action"], axis=1, keepdims=int(reals > 0))
        )
        if reals:
            nodes += [
                node("Cast", ["choice"], ["index"], to=types.FLOAT),
                node("Tanh", ["raw"], ["reals"]),
                node("Concat", ["index", "reals"], ["action"], axis=1),
            ]

    action = (types.FLOAT, ["rows", bool(choices) + reals]) if reals else (types.INT64, ["rows"])
    graph = helper.make_graph(
        nodes,
        "policy",
        inputs,
        [value("action", *action), value("outputs", types.FLOAT, ["rows", len(model.network[-1].biases)])],
        [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    exported = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="offramp",
        producer_version=__version__,
    )
    described = {"features": json.dumps(model.features), "notes": json.dumps(model.notes)}
    helper.set_model_props(exported, described | {"settings": model.settings.model_dump_json()})
    return exported.SerializeToString()
