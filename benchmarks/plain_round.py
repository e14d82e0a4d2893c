"""One round of the published pipeline in plain PyTorch: PIL transforms in workers, float32, members in turn."""

import copy
import itertools
import math
import time

import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import models, transforms

from alkit.data.folders import cores


class Images(Dataset):
    """Arrays in memory, as torchvision keeps CIFAR, or JPEG files, as it reads ImageNet."""

    def __init__(self, items, transform, targets=None, weights=None):
        self.items, self.transform = items, transform
        self.targets = [0] * len(items) if targets is None else [int(target) for target in targets]
        self.weights = [1.0] * len(items) if weights is None else weights.tolist()

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        item = self.items[index]
        image = Image.open(item).convert("RGB") if isinstance(item, str) else Image.fromarray(item)
        return self.transform(image), self.targets[index], self.weights[index]


def plain_round(labeled, targets, pool, test, test_targets, classes, size, work, device):
    """Returns the seconds per phase and member 0's accuracy."""
    torch.manual_seed(0)
    tensor = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    large = size > 64
    crops = [transforms.Resize(256), transforms.RandomResizedCrop(224)] if large else []
    augmented = transforms.Compose([*crops, transforms.RandomHorizontalFlip(), *tensor])
    plain = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), *tensor] if large else tensor)

    def loader(images, batch, shuffle=False):
        return DataLoader(images, batch, shuffle, num_workers=min(6, cores()), pin_memory=device.type == "cuda")

    def train(member, steps):
        member.train()
        optimizer = torch.optim.Adam(member.parameters(), 5e-4)
        for batches in steps:
            images, labels, weights = (torch.cat(part).to(device) for part in zip(*batches))
            loss = (F.cross_entropy(member(images), labels, reduction="none") * weights.float()).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    @torch.no_grad()
    def predict(items):
        batches = loader(Images(items, plain), 2 * work.batch)
        return torch.stack(
            [torch.cat([m.eval()(x.to(device)).softmax(1) for x, _, _ in batches]) for m in members]
        ).cpu()

    seconds, clock = {}, [time.perf_counter()]

    def lap(phase):
        if device.type == "cuda":
            torch.cuda.synchronize()
        clock.append(time.perf_counter())
        seconds[phase] = clock[-1] - clock[-2]

    start = models.resnet18(num_classes=classes + 1)
    if not large:
        start.conv1, start.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
    members = [copy.deepcopy(start).to(device) for _ in range(work.members)]
    known = Images(labeled, augmented, targets)
    for member in members:
        train(member, ([batch] for _ in range(work.epochs) for batch in loader(known, 32, True)))
    lap("supervised")
    mean = predict(pool).mean(0)
    taught = Images(pool, augmented, mean.argmax(1), 1 - torch.special.entr(mean).sum(1) / math.log(classes + 1))
    lap("pseudo_labels")
    repeated = torch.utils.data.ConcatDataset(itertools.repeat(known, math.ceil(len(pool) / len(known))))
    for member in members:
        train(member, zip(loader(taught, work.batch, True), loader(repeated, work.batch, True)))
    lap("semi")
    accuracy = (predict(test)[0, :, :classes].argmax(1) == torch.as_tensor(test_targets)).float().mean().item()
    lap("evaluate")
    probs = predict(pool)
    predicted = probs.mean(0).argmax(1)
    ((probs.argmax(2) != predicted).float().mean(0) * (predicted != classes)).topk(16)
    lap("select")
    return seconds, accuracy
