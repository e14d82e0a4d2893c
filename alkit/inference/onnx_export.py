"""Writing a model as ONNX, checked against alkit's own predictions."""

import json
import logging
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from alkit.data.inputs import ArrayInputs, Inputs
from alkit.data.store import Store
from alkit.errors import AlkitError, import_extra
from alkit.inference.saved_model import Classifier
from alkit.io.files import atomic

TOLERANCE = 1e-3
ONE_FILE_UP_TO = 1_900_000_000
"""Bytes of weights. An ONNX file cannot exceed 2 GB, so beyond this they go into FILE.data beside it."""


def export_onnx(model: Classifier, path: Path, sample: Inputs | None = None) -> float:
    """Returns the largest difference from `model.predict` on the sample, by default on noise."""
    _, runtime, _ = (import_extra(name, "onnx") for name in ("onnx", "onnxruntime", "onnxscript"))
    pipeline, shape = model.pipeline, model.input_shape
    noise = np.random.default_rng(0)
    metadata: dict[str, object] = {"classes": model.classes + ["outlier"] * model.outlier_class}
    if len(shape) == 1:
        sample = ArrayInputs(noise.standard_normal((5, *shape), np.float32))
        inputs = torch.from_numpy(sample.array)
    else:
        side, resample = pipeline.stored_side, pipeline.preprocessing.resample
        sample = sample or ArrayInputs(noise.integers(0, 256, (5, side, side, shape[0]), np.uint8))
        inputs = pipeline.image_views.plain(Store(pipeline.squares(sample)).take(torch.arange(len(sample))))
        metadata |= {"resize": side, "resample": resample, "crop": shape[1], "aspect": pipeline.preprocessing.aspect}
    expected = model.predict(sample).numpy()

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # About torch's own internals.
        example = torch.cat([inputs[:1]] * 2).contiguous()
        program = torch.onnx.export(
            model,
            (example,),
            input_names=["inputs"],
            output_names=["probs"],
            dynamic_shapes=[{0: "batch"}],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props.update({name: json.dumps(value) for name, value in metadata.items()})
    apart = sum(value.nbytes for value in model.state_dict().values()) > ONE_FILE_UP_TO
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent if apart else None, prefix=".onnx-") as folder:
        draft = Path(folder, path.name)
        program.save(draft, external_data=apart)
        session = runtime.InferenceSession(draft, providers=["CPUExecutionProvider"])
        [got] = session.run(None, {"inputs": inputs.contiguous().numpy()})
        difference = float(np.abs(got - expected).max())
        if not difference <= TOLERANCE:
            raise AlkitError(
                f"The ONNX model's probabilities are off by {difference:.2g}, so it was not written. Use --weights."
            )
        for part in sorted(Path(folder).iterdir(), reverse=True):  # The weights first.
            with part.open("rb") as source, atomic(path.with_name(part.name)) as file:
                shutil.copyfileobj(source, file)
    return difference
