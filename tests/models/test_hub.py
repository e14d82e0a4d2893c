"""Pretrained backbones give their own library's features, or are refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from helpers import QUICK, answer_file, colour_folders, skip_without_hub
from PIL import Image
from safetensors.torch import load_file, save_file

from alkit import AlkitError, ModelOptions, Project, load_model
from alkit.data.inputs import FileInputs
from alkit.features.pipeline import InputPipeline
from alkit.models import hub
from alkit.training.engines.eager import Engine

VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16, "patch_size": 8}
SQUARE, SHORTER = {"height": 32, "width": 32}, {"shortest_edge": 32}
CONVNEXT = {"hidden_sizes": [8, 8], "depths": [1, 1], "num_stages": 2}


def pooled(output):
    return output.pooler_output.flatten(1)


def token(output):
    return output.last_hidden_state[:, 0]


FAMILIES = {
    "vit": lambda: (
        hf.ViTForImageClassification(hf.ViTConfig(**VIT, image_size=32)),
        hf.ViTImageProcessor(size=SQUARE),
        token,
    ),
    "deit": lambda: (
        hf.DeiTModel(hf.DeiTConfig(**VIT, image_size=32)),
        hf.DeiTImageProcessor(size={"height": 40, "width": 40}, crop_size=SQUARE),
        pooled,
    ),
    "mae": lambda: (hf.ViTMAEModel(hf.ViTMAEConfig(**VIT, image_size=32)), hf.ViTImageProcessor(size=SQUARE), token),
    "ijepa": lambda: (
        hf.IJepaModel(hf.IJepaConfig(**VIT, image_size=32)),
        hf.ViTImageProcessor(size=SQUARE),
        lambda output: output.last_hidden_state.mean(1),
    ),
    "clip": lambda: (
        hf.CLIPVisionModel(hf.CLIPVisionConfig(**VIT, image_size=32)),
        hf.CLIPImageProcessor(size=SHORTER, crop_size=SQUARE),
        pooled,
    ),
    "siglip": lambda: (
        hf.SiglipVisionModel(hf.SiglipVisionConfig(**VIT, image_size=32)),
        hf.SiglipImageProcessor(size=SQUARE),
        pooled,
    ),
    "naflex": lambda: (
        hf.Siglip2VisionModel(hf.Siglip2VisionConfig(**VIT, num_patches=16)),
        hf.Siglip2ImageProcessor(patch_size=8, max_num_patches=16),
        pooled,
    ),
    "mobilevit": lambda: (
        hf.MobileViTModel(hf.MobileViTConfig(hidden_sizes=[8] * 3, neck_hidden_sizes=[8] * 7, image_size=64)),
        hf.MobileViTImageProcessor(size={"shortest_edge": 72}, crop_size={"height": 64, "width": 64}),
        pooled,
    ),
    "efficientnet": lambda: (
        hf.EfficientNetModel(hf.EfficientNetConfig(width_coefficient=0.1, depth_coefficient=0.1, hidden_dim=128)),
        hf.EfficientNetImageProcessor(size={"height": 64, "width": 64}, resample=3),
        pooled,
    ),
    "convnext": lambda: (
        hf.ConvNextModel(hf.ConvNextConfig(**CONVNEXT)),
        hf.ConvNextImageProcessor(size={"shortest_edge": 56}),
        pooled,
    ),
    "convnext-384": lambda: (
        hf.ConvNextModel(hf.ConvNextConfig(**CONVNEXT)),
        hf.ConvNextImageProcessor(size={"shortest_edge": 384}),
        pooled,
    ),
}


def saved(family, folder="model"):
    model, processor, feature = FAMILIES[family]()
    for layer in model.modules():  # Fresh weights are so small that every picture would look alike.
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.weight)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.base_model.eval(), processor, feature


def features_of(name, pictures):
    for number, image in enumerate(pictures):
        image.save(f"{number}.png")
    inputs = FileInputs(Path(), [f"{number}.png" for number in range(len(pictures))], 64)
    return InputPipeline(ModelOptions(backbone=name, frozen=True), inputs, Engine()).store(inputs).content


def smooth(width):
    colours = np.random.default_rng(0).integers(0, 256, (4, 3, 4, 3), np.uint8)
    return [Image.fromarray(grid).resize((width, 288), Image.Resampling.BICUBIC) for grid in colours]


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_each_family_equals_its_library(family):
    torch.manual_seed(0)
    model, processor, feature = saved(family)
    if family == "mae":
        model.config.mask_ratio = 0.0
    pictures = smooth(288 if family == "naflex" else 576)
    expected = feature(model(**processor(pictures, return_tensors="pt")))
    spread = (expected - expected.mean(0)).norm()
    assert spread > 0 and (features_of("model", pictures) - expected).norm() < 0.05 * spread


def test_weights_that_do_not_load_are_refused():
    saved("vit")
    weights = load_file("model/model.safetensors")
    save_file(
        {f"module.other.{key}": value for key, value in weights.items()}, "model/model.safetensors", {"format": "pt"}
    )
    with pytest.raises(AlkitError, match="lacks the weights"):
        hub.build("model", 32)


def test_pixels_that_alkit_cannot_match_are_refused():
    saved("vit")
    hf.ViTImageProcessor(size={"height": 32, "width": 64}).save_pretrained("model")
    with pytest.raises(AlkitError, match="cannot prepare pixels"):
        hub.preprocessing("model")


@pytest.mark.parametrize("name", ["someone/tiny", "hf-hub:someone/tiny"])
@torch.no_grad()
def test_a_timm_checkpoint_of_anyones_and_an_update_of_it(alkit, truth, name, monkeypatch):
    import huggingface_hub
    import timm

    commits = []

    def publish():
        model = timm.create_model("test_resnet").eval()
        commits.append(f"{len(commits)}{hash(str(Path.cwd())) % 10**9}")
        timm.models._hub.save_for_hf(model, commits[-1], safe_serialization=True)
        return model

    def download(repo_id, filename, revision=None, **options):
        assert repo_id == "someone/tiny"
        return str(Path(revision or commits[-1], filename).resolve(strict=True))

    for module in (huggingface_hub, timm.models._hub):
        monkeypatch.setattr(module, "hf_hub_download", download)
    model, pictures = publish(), smooth(288)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model.forward_head(model.forward_features(torch.stack([*map(prepare, pictures)])), pre_logits=True)
    assert (features_of(hub.pinned(name), pictures) - expected).norm() < 0.05 * (expected - expected.mean(0)).norm()

    options = f"--model.backbone {name} --model.image_size 16 --model.frozen true"
    alkit(f"init project --images images --labels {answer_file(dict(list(truth.items())[:20]))} {options}")
    fit = f"fit --data folder --data.root {colour_folders('data')} {QUICK} {options} --strategy margin --out run"
    with torch.enable_grad():
        alkit("query project")
        alkit(fit, "--rounds 0")
        publish()
        assert "Extracting" not in alkit("query project --new") + alkit(fit, "--rounds 1")
    for path in ("project", "run"):
        assert load_model(path).pipeline.name == f"someone/tiny@{commits[0]}"


def test_the_real_hubs_revision_is_pinned():
    skip_without_hub("facebook/dinov2-small")
    assert len(hub.pinned("facebook/dinov2-small").partition("@")[2]) == 40


def test_a_local_folder_is_found_from_anywhere_and_not_outlived(alkit, truth, monkeypatch):
    saved("vit", "work/model")
    colour_folders("work/data")
    monkeypatch.chdir("work")
    fit = f"fit --data folder --data.root data {QUICK} --model.backbone model --model.frozen true --strategy margin"
    alkit(fit, "--rounds 0 --out run")
    alkit(
        f"init project --images ../images --labels {answer_file(dict(list(truth.items())[:20]))} --model.backbone model"
    )
    first = Project("project").model_file().read_bytes()
    monkeypatch.chdir("..")
    shutil.copytree("work", "copy")
    alkit("predict work/run images")

    saved("vit", "work/model")
    alkit("predict copy/run images")  # Its own copy of the folder is still the right one.
    assert "has changed or is gone" in alkit("predict work/run images", status=2)
    assert Project("work/project").model_file().read_bytes() != first
    monkeypatch.chdir("work")
    assert "--model.backbone names has changed" in alkit(fit, "--rounds 1 --out run", status=2)
    assert json.loads(Path("run/run.json").read_text())["edition"] > 1
