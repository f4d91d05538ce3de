from pathlib import Path

from offramp.cli.options import Json, Overwrite, present


def export(model: Path, /, *, out: Path, overwrite: Overwrite = False, as_json: Json = False) -> None:
    """Write a model as ONNX, so that it runs without Offramp.

    Parameters
    ----------
    model
        A model file from `offramp train`.
    out
        The ONNX file to write.
    """
    from offramp.studies import export as study

    present(lambda: study.export(model, out, overwrite=overwrite), as_json=as_json)
