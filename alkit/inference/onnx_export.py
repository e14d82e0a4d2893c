"""Writing a model as ONNX, checked against alkit's own predictions."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch

from alkit.data.inputs import ArrayInputs, Inputs
from alkit.data.store import Store
from alkit.errors import AlkitError, import_extra
from alkit.inference.saved_model import Classifier
from alkit.io.files import atomic

TOLERANCE = 1e-3


def export_onnx(model: Classifier, path: Path, sample: Inputs | None = None) -> float:
    """Returns the largest difference from `model.predict` on the sample, by default on noise."""
    onnx, runtime, _ = (import_extra(name, "onnx") for name in ("onnx", "onnxruntime", "onnxscript"))
    pipeline, shape = model.pipeline, model.input_shape
    noise = np.random.default_rng(0)
    metadata: dict[str, object] = {"classes": model.classes + ["outlier"] * model.outlier_class}
    if len(shape) == 1:
        sample = ArrayInputs(noise.standard_normal((5, *shape), np.float32))
        inputs = torch.from_numpy(sample.array)
    else:
        side, resample = pipeline.stored_side, pipeline.preprocessing.resample
        sample = sample or ArrayInputs(noise.integers(0, 256, (5, side, side, shape[0]), np.uint8))
        inputs = pipeline.image_views.plain(Store(sample.read(side, resample)).take(torch.arange(len(sample))))
        metadata |= {"resize": side, "resample": resample, "crop": shape[1]}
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
    graph = program.model_proto
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in metadata.items()})
    content = graph.SerializeToString()
    [got] = runtime.InferenceSession(content, providers=["CPUExecutionProvider"]).run(
        None, {"inputs": inputs.contiguous().numpy()}
    )
    difference = float(np.abs(got - expected).max())
    if not difference <= TOLERANCE:
        raise AlkitError(
            f"The ONNX model's probabilities are off by {difference:.2g}, so it was not written. Use --weights."
        )
    with atomic(path) as file:
        file.write(content)
    return difference
