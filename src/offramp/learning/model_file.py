"""The model file: safetensors, with the network as float32 tensors and all else as one JSON header."""

import json
from typing import Annotated, Any, Self

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from offramp.errors import InputError
from offramp.learning.network import Array, Layer, Network
from offramp.learning.settings import Settings
from offramp.storage import digest

FORMAT_VERSION = 2
MAX_BYTES = 100_000_000
_KEY = "offramp"  # the only key, as safetensors writes several in a random order


class Curves(BaseModel):
    """A training's mean reward and loss in each episode, and its greedy evaluations."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    reward: tuple[float, ...] = ()  # per episode: the mean over new transitions, exploration included
    loss: tuple[float, ...] = ()  # per episode: the mean loss of the values, if there are any
    evaluated_episodes: tuple[int, ...] = ()  # counted from 1
    evaluation: tuple[float, ...] = ()  # what the caller's `evaluate` said after each of those

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if len(self.evaluation) != len(self.evaluated_episodes) or len(self.loss) not in (
            0,
            len(self.reward),
        ):
            raise ValueError("their lengths differ")
        return self


class _Header1(BaseModel):
    """The header of format 1."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    features: Annotated[tuple[str, ...], Field(min_length=1)]
    action_count: Annotated[int, Field(ge=1, le=10_000)]
    settings: Settings
    seed: NonNegativeInt
    updates: NonNegativeInt
    curves: Curves
    notes: dict[str, Any]

    def upgraded(self) -> "Header":
        """The header in the present format.

        Version 1 had no masks, its layers were the settings', and SAC's `action_count` counted reals.
        """
        counts = (0, self.action_count) if self.settings.algorithm == "sac" else (self.action_count, 0)
        changes = {"action_count": counts[0], "real_count": counts[1], "hidden": self.settings.hidden}
        return Header.model_validate(dict(self) | changes | {"masked": False})


class Header(_Header1):
    """All that a model's file holds besides its arrays."""

    action_count: Annotated[int, Field(ge=0, le=10_000)]
    real_count: Annotated[int, Field(ge=0, le=10_000)]
    masked: bool
    hidden: tuple[PositiveInt, ...]  # of the stored network


class _Envelope(BaseModel):
    """The format's name and version, read leniently so that a later format is told apart from damage."""

    version: Annotated[int, Field(ge=1)]
    checksum: str = ""
    model: Any = None


def encode(header: Header, network: Network, offset: Array, scale: Array) -> bytes:
    arrays = [offset, scale, *(array for layer in network for array in layer)]
    # safetensors silently scrambles an array that is not contiguous.
    arrays = [np.ascontiguousarray(array, np.float32) for array in arrays]
    envelope = _Envelope(version=FORMAT_VERSION, checksum=_checksum(arrays), model=header)
    tensors = dict(zip(_shapes(header), arrays, strict=True))
    return safetensors.numpy.save(tensors, {_KEY: envelope.model_dump_json()})


def decode(content: bytes) -> tuple[Header, Network, Array, Array]:
    if len(content) > MAX_BYTES:
        raise InputError(f"not an Offramp model: it is larger than {MAX_BYTES // 10**6} MB")
    try:
        tensors = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        raise InputError(f"not a model file, or a damaged one ({error})") from error
    header, checksum = _read_header(content)
    shapes = _shapes(header)
    if set(tensors) != set(shapes):
        raise InputError(f"damaged: its tensors should be {', '.join(shapes)}")
    arrays = [_checked(name, tensors[name], shape) for name, shape in shapes.items()]
    if _checksum(arrays) != checksum:
        raise InputError("damaged: its tensors do not match their checksum")
    offset, scale, *rest = arrays
    if not scale.all():
        raise InputError("damaged: 'scale' holds a zero")
    return header, tuple(map(Layer, rest[::2], rest[1::2])), offset, scale


def _read_header(content: bytes) -> tuple[Header, str]:
    # safetensors reads metadata from paths only. It is in the JSON that follows an 8-byte length.
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__") or {}
    if _KEY not in metadata:
        raise InputError("a safetensors file, but not an Offramp model")
    try:
        envelope = _Envelope.model_validate_json(metadata[_KEY])
        if envelope.version > FORMAT_VERSION:
            raise InputError(
                f"its format is version {envelope.version}, and this Offramp reads up to {FORMAT_VERSION}: "
                "upgrade Offramp"
            )
        if envelope.version == 1:
            return _Header1.model_validate(envelope.model).upgraded(), envelope.checksum
        return Header.model_validate(envelope.model), envelope.checksum
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"damaged: {'.'.join(map(str, first['loc'])) or 'header'}: {first['msg']}"
        ) from error


def _shapes(header: Header) -> dict[str, tuple[int, ...]]:
    outputs = 1 if header.settings.algorithm == "ddpg" else header.action_count + header.real_count
    sizes = (len(header.features), *header.hidden, outputs)
    shapes = {"offset": sizes[:1], "scale": sizes[:1]}
    for k in range(len(sizes) - 1):
        shapes |= {f"weights.{k}": sizes[k : k + 2], f"biases.{k}": (sizes[k + 1],)}
    return shapes


def _checked(name: str, tensor: dict[str, Any], shape: tuple[int, ...]) -> Array:
    if tensor["dtype"] != "F32" or tuple(tensor["shape"]) != shape:
        raise InputError(f"damaged: '{name}' is {tensor['dtype']} {tensor['shape']}, not F32 {list(shape)}")
    array = np.frombuffer(tensor["data"], "<f4").reshape(shape)
    if not np.isfinite(array).all():
        raise InputError(f"damaged: '{name}' holds a number that is not finite")
    return array


def _checksum(arrays: list[Array]) -> str:
    return digest(array.tobytes() for array in arrays)
