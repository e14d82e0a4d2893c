"""Kernel ridge regression on refined frozen features, in closed form."""

from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit.kernels.blocks import by_rows
from alkit.kernels.ranking import shuffled
from alkit.learners.base import Learner, bootstrap_weights, fit_scale
from alkit.learners.haystack import SETTINGS, Background, HaystackModel, fit_haystack, informs_prevalence
from alkit.learners.likeness import kernel
from alkit.learners.refine import Refined, refine, refined
from alkit.learners.released_haystack import ReleasedHaystackModel
from alkit.models.network import EncoderSpec
from alkit.models.predictor import Predictor, PseudoLabels, Run
from alkit.moved import old_names
from alkit.round import Round

RIDGE = 0.45
MAX_CENTRES = 4096
"""With more labels, the kernel is expanded around a sample of them (Nyström)."""
PSEUDO_WEIGHT = 0.1
# The student has several times as many examples as there are labels, so it can afford a narrower kernel.
STUDENT_GAMMA, STUDENT_RIDGE, STUDENT_WEIGHT, STUDENT_SAMPLE = 3.0, 0.15, 0.2, 2500


def kernel_ridge(
    points: Tensor, targets: Tensor, weights: Tensor, centres: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Minimise Σ_i weights_i ‖f(x_i) − targets_i‖² + RIDGE ‖f‖² over f = kernel(·, centres) @ α.

    Returns α, and what f would be at each point if that point were left out. Default centres: all points.
    """
    if centres is None:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel(points, points) + (RIDGE / weights).diag()))
        alpha = inverse @ targets
        return alpha, targets - alpha / inverse.diagonal()[:, None]
    # In the coordinates where the centres' kernel is the identity, this is ordinary ridge regression.
    identity = torch.eye(len(centres), device=points.device)
    root = torch.linalg.cholesky(kernel(centres, centres).double() + 1e-3 * identity).float()
    basis = torch.linalg.solve_triangular(root.T, kernel(points, centres), upper=True, left=False)
    basis *= weights.sqrt()[:, None]
    factor = torch.linalg.cholesky(basis.T @ basis + RIDGE * identity)
    solution = torch.cholesky_solve(basis.T @ (targets * weights.sqrt()[:, None]), factor)
    leverage = torch.linalg.solve_triangular(factor.T, basis, upper=True, left=False).square_().sum(1, keepdim=True)
    errors = targets - basis @ solution / weights.sqrt()[:, None]
    return torch.linalg.solve_triangular(root.T, solution, upper=True), targets - errors / (1 - leverage)


class KernelModel(Predictor):
    """Scores for the inlier classes. Their sum estimates the probability of being an inlier at all.

    Far from all labels that sum falls to 0, so unfamiliar images count as outliers before any is labeled.
    """

    centre: Tensor
    transform: Tensor
    centres: Tensor
    alpha: Tensor
    """[centres, members, classes]"""
    linear: Tensor
    """[D + 1, classes], from the semi-supervised phase; else 0."""
    student_centres: Tensor
    student_alpha: Tensor
    """[centres, members, classes]: a second opinion on new images, from the semi-supervised phase; else empty."""
    scale: Tensor
    """Turns scores into calibrated logits."""
    odds: Tensor
    """The factor [1] that calibrates the log-odds of 'inlier'. Empty without an outlier class."""
    table: Tensor

    def __init__(self, **buffers: Tensor) -> None:
        super().__init__(**buffers)
        self.outlier_class = bool(len(self.odds))

    def scores(self, features: Tensor) -> Tensor:
        return (kernel(features, self.centres) @ self.alpha.flatten(1)).unflatten(1, self.alpha.shape[1:])

    @cached_property
    def _table_scores(self) -> Tensor:
        """The costly part, which the semi-supervised phase and the strategy both need."""
        return by_rows(self.scores, self.table, width=max(512, len(self.centres)))

    def logits(self, features: Tensor, scores: Tensor, new: bool = False) -> Tensor:
        classes = scores + (features @ self.linear[:-1] + self.linear[-1])[:, None]
        if new and len(self.student_alpha):
            student = kernel(features, self.student_centres, STUDENT_GAMMA) @ self.student_alpha.flatten(1)
            classes = classes / 2 + student.view_as(classes)
        classes = (self.scale * classes).log_softmax(-1)
        if not self.outlier_class:
            return classes
        odds = self.odds * _log_odds(scores.sum(-1, keepdim=True))
        return torch.cat([classes + F.logsigmoid(odds), F.logsigmoid(-odds)], -1)

    def forward(self, inputs: Tensor) -> Sequence[Tensor]:
        with torch.autocast(inputs.device.type, enabled=False):  # The coefficients cancel too finely for 16 bits.
            features = refine(inputs, self.centre, self.transform)
            return self.logits(features, self.scores(features), new=True), features

    def read(self, name: str, rows: Tensor, run: Run) -> dict[str, Tensor]:
        if name == "features":
            return {name: self.table[rows]}
        logits = by_rows(lambda part: self.logits(self.table[part], self._table_scores[part]), rows, width=1024)
        return {"logits": logits.transpose(0, 1)}


def _log_odds(share: Tensor) -> Tensor:
    share = share.clamp(0.01, 0.99)
    return share.log() - (1 - share).log()


class KernelRidge(Learner):
    """Kernel ridge regression on frozen features that the pool's neighbour graph has refined."""

    needs_features = True
    reads_names = True
    refined: Refined | None = None
    """The store's refined features, once it has been fitted."""
    haystack_settings = SETTINGS
    background: Background | None = None

    def fit(self, round: Round) -> KernelModel | HaystackModel:
        context = round.context
        if self.refined is None:
            with context.timed("refine"):
                centre = torch.tensor(context.spec.mean, device=context.engine.device)
                self.refined = refined(context.store, centre)
        if round.outlier_class and round.edition > 1:
            with context.timed("supervised"):
                if model := self._for_haystack(round, self.refined):
                    return model
        return self._fit_common(round, self.refined)

    def _for_haystack(self, round: Round, refined: Refined) -> HaystackModel | None:
        """The model for rare inliers, where they are rare or the labels are too few for the other model."""
        classes, targets, settings = round.num_classes, round.labeled.targets, self.haystack_settings
        fewest = int(targets.bincount(minlength=classes)[:classes].min())
        by_name = not fewest and round.context.named() is not None  # Nothing else could find a class without examples.
        images = len(targets) + len(round.pool) * round.context.store.stands_for
        plainly_common = (targets < classes).sum() > settings.rare_below * images
        # That model has one member, and a strategy that asks for several needs them to disagree.
        if not by_name and (plainly_common or self.members(round) > 1):
            return None
        self.background = self.background or Background.of(round.context.store, refined, settings)
        model, share = fit_haystack(round, refined, self.background, settings)
        just_begun = fewest < settings.few_labels and not informs_prevalence(round).any()
        if share < settings.rare_below:
            return model
        if just_begun:  # Many of the clusters seem to be inliers, and would count against their own classes.
            return fit_haystack(round, refined, self.background.without_inliers(share), settings)[0]
        return model if by_name else None

    def _fit_common(self, round: Round, refined: Refined) -> KernelModel:
        context, classes, table = round.context, round.num_classes, refined.table
        with context.timed("supervised"):
            points, targets = table[round.trainable.stream().rows], round.trainable.targets
            one_hot = F.one_hot(targets, classes + 1)[:, :classes].float()  # An outlier is all zeros.
            sample = None
            if len(points) > MAX_CENTRES:
                sample = points[shuffled(len(points), round.generator, points.device)[:MAX_CENTRES]]
            weights = bootstrap_weights(len(points), self.members(round), round.generator).to(points.device)
            alphas, left_out = zip(*(kernel_ridge(points, one_hot, column, sample) for column in weights.T))
            # An image that is its class's only label cannot be predicted without itself.
            usable = (targets < classes) & (targets.bincount()[targets] > 1)
            model = KernelModel(
                centre=refined.centre,
                transform=refined.transform,
                centres=points if sample is None else sample,
                alpha=torch.stack(alphas, 1),
                linear=points.new_zeros(points.shape[1] + 1, classes),
                student_centres=points.new_empty(0, points.shape[1]),
                student_alpha=points.new_empty(0, len(alphas), classes),
                scale=points.new_tensor(fit_scale(left_out[0][usable], targets[usable], guess=10.0)),
                odds=_fit_odds(left_out[0].sum(1), targets < classes) if round.outlier_class else points.new_empty(0),
            )
            model.table = table
        if self.wants_semi(round):
            with context.timed("semi"):
                probs = round.through(model).pool.probs
                self._self_train(model, round, probs.mean(0), points[targets < classes], one_hot[targets < classes])
                if sample is None:  # With more labels, a sample of the pool would add little to them.
                    self._teach_student(model, round, probs, one_hot)
        return model

    def _self_train(self, model: KernelModel, round: Round, probs: Tensor, points: Tensor, one_hot: Tensor) -> None:
        """Average the scores with a linear fit to the soft labels of the pool's likely inliers."""
        inlier = probs[:, : round.num_classes].sum(1)
        weights = PSEUDO_WEIGHT * (inlier > 0.5) * (inlier if self.options.pseudo_weights else 1)
        model.pseudo_labels = PseudoLabels(probs.argmax(1), weights / PSEUDO_WEIGHT)
        taught, rows = weights.nonzero()[:, 0], round.pool.stream().rows.to(probs.device)
        gram = RIDGE * torch.eye(len(model.linear), device=probs.device)
        moments = torch.zeros_like(model.linear)

        def add(features: Tensor, targets: Tensor, weight: Tensor | float) -> None:
            features = F.pad(features, (0, 1), value=1.0)
            gram.addmm_((features * weight).T, features)
            moments.addmm_((features * weight).T, targets)

        add(points, one_hot, 1.0)
        for part in taught.split(8192):
            add(
                model.table[rows[part]],
                probs[part, : round.num_classes] / inlier[part, None],
                weights[part, None],
            )
        model.linear, model.scale = torch.linalg.solve(gram, moments), model.scale / 2

    def _teach_student(self, model: KernelModel, round: Round, probs: Tensor, one_hot: Tensor) -> None:
        """Pass on what neighbours told of the pool to a fit on unaveraged features, which is all a new image has."""
        probs = probs[..., : round.num_classes]
        inlier = probs.mean(0).sum(1)
        taught = (inlier > 0.25).nonzero()[:STUDENT_SAMPLE, 0]  # The pool's order is random.
        rows = torch.cat([round.trainable.stream().rows.cpu(), round.pool.stream().rows.cpu()[taught.cpu()]])
        points = refine(round.context.store.take(rows).to(probs), model.centre, model.transform)
        # Each member teaches its own student; they share one factorisation.
        soft = F.normalize(probs[:, taught], p=1, dim=2).transpose(0, 1)
        targets = torch.cat([one_hot[:, None].expand(-1, len(probs), -1), soft])
        weights = inlier.new_ones(len(rows))
        weights[len(one_hot) :] = STUDENT_WEIGHT * (inlier[taught] if self.options.pseudo_weights else 1)
        gram = kernel(points, points, STUDENT_GAMMA)
        gram.diagonal().add_(STUDENT_RIDGE / weights)
        # In place and in two steps: each copy of this matrix would take as long as factoring it.
        root = torch.linalg.cholesky(gram.T, out=gram.T)
        halfway = torch.linalg.solve_triangular(root, targets.flatten(1), upper=False)
        alpha = torch.linalg.solve_triangular(root.T, halfway, upper=True)
        model.student_centres, model.student_alpha = points, alpha.reshape(targets.shape)

    @old_names("blueprint")
    def restore(self, state: dict[str, Tensor], spec: EncoderSpec) -> Predictor:
        if "clusters" in state:
            return HaystackModel(**state)
        return ReleasedHaystackModel(**state) if "background" in state else KernelModel(**state)


def _fit_odds(shares: Tensor, is_inlier: Tensor) -> Tensor:
    """The slope that fits the left-out answers best. Until there are outliers among them, it stays 1."""
    slope = 1.0
    if not is_inlier.all():
        log_odds = _log_odds(shares)
        slope = fit_scale(torch.stack([torch.zeros_like(log_odds), log_odds], 1), is_inlier.long(), guess=1.0)
    return shares.new_tensor([slope])
