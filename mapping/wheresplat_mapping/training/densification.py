"""The Gaussians in training: their optimizer, and cloning, splitting and pruning under a budget."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from wheresplat.splats import Gaussians
from wheresplat.splats.planes import rotate
from wheresplat.splats.projected import ProjectedGaussians

LEARNING_RATES = {
    "means": 3e-4,  # map units; falls as training goes on
    "quaternions": 1e-2,
    "log_scales": 2e-2,
    "opacity_logits": 5e-2,
    "harmonics": 2e-2,
    "marker_logits": 5e-2,
    "lights": 3e-2,
}
FINAL_RATE = 0.1  # of the first
PRUNE_OPACITY = 0.02
RESET_OPACITY = 0.3
SPLIT_PX = 8.0  # a Gaussian that has reached further than this is split rather than cloned
MAX_KEY_GROWTH = 1.5
MAX_GROWTH = 0.4  # of the Gaussians, in one round


class DensificationStrategy:
    """The first `keys` Gaussians are pinned: they never move, split, die or grow much."""

    def __init__(self, gaussians: Gaussians, keys: int) -> None:
        self._keys = keys
        self._key_limits = gaussians.log_scales[:keys] + math.log(MAX_KEY_GROWTH)
        groups = [{"params": [t], "name": name} for name, t in gaussians.tensors().items()]
        self._optimizer = torch.optim.Adam(groups, eps=1e-12, betas=(0.9, 0.99), fused=True)
        self._start_from(gaussians)

    def step(self, projected: ProjectedGaussians, done: float) -> None:
        """Apply and clear the gradients. `done` runs from 0 to 1 over the training."""
        gaussians, ids = self.gaussians, projected.ids
        if projected.centres.grad is not None:
            self._gradients.index_add_(0, ids, projected.centres.grad.norm(dim=1))
            self._counts[ids] += 1
            self._radii[ids] = self._radii[ids].maximum(projected.radii.amax(1))
        if gaussians.means.grad is not None:
            gaussians.means.grad[: self._keys] = 0
        for group in self._optimizer.param_groups:
            group["lr"] = LEARNING_RATES[group["name"]] * FINAL_RATE ** (done * done)
        self._optimizer.step()
        self._optimizer.zero_grad()
        gaussians.log_scales.data[: self._keys].clamp_(max=self._key_limits)

    @torch.no_grad()
    def densify(self, budget: int, generator: torch.Generator) -> None:
        """Prune the transparent, and double those with the largest screen-space gradients."""
        old = self.gaussians
        alive = self._alive()
        gradients = self._gradients / self._counts.clamp_min(1) * alive
        room = min(
            budget - int(alive.sum()), int(MAX_GROWTH * len(old)), int((gradients > 0).sum())
        )
        chosen = gradients.topk(max(room, 0)).indices
        split = chosen[(self._radii[chosen] > SPLIT_PX) & (chosen >= self._keys)]
        offsets = torch.randn(len(chosen), 3, generator=generator).to(gradients.device)
        offsets = rotate(old.quaternions[chosen], 0.7 * offsets * old.log_scales[chosen].exp())
        old.log_scales[split] -= math.log(1.4)
        children = old[chosen]
        children = replace(children, means=children.means + offsets)
        old.means[chosen] -= offsets * torch.isin(chosen, split)[:, None]
        self._regroup(alive, children)

    @torch.no_grad()
    def reset_opacity(self) -> None:
        """Make every Gaussian earn its opacity again, which clears floaters."""
        self.gaussians.opacity_logits.clamp_(max=math.log(RESET_OPACITY / (1 - RESET_OPACITY)))

    @torch.no_grad()
    def remove(self, unwanted: Tensor) -> None:
        """Make these (N,) transparent, so that they are pruned. Key Gaussians are spared."""
        self.gaussians.opacity_logits[self._keys :].masked_fill_(unwanted[self._keys :], -math.inf)

    def finished(self) -> Gaussians:
        return self.gaussians.apply(Tensor.detach)[self._alive()].apply(Tensor.cpu)

    def _alive(self) -> Tensor:
        alive = self.gaussians.opacity_logits.sigmoid() > PRUNE_OPACITY
        alive[: self._keys] = True
        return alive

    def _regroup(self, kept: Tensor, added: Gaussians) -> None:
        gaussians = self.gaussians[kept] + added
        for group in self._optimizer.param_groups:
            new, fresh = gaussians.tensors()[group["name"]], added.tensors()[group["name"]]
            state = self._optimizer.state.pop(group["params"][0], {})
            for moment in state.keys() - {"step"}:
                state[moment] = torch.cat([state[moment][kept], torch.zeros_like(fresh)])
            self._optimizer.state[new], group["params"] = state, [new]
        self._start_from(gaussians)

    def _start_from(self, gaussians: Gaussians) -> None:
        self.gaussians = gaussians.apply(Tensor.requires_grad_)
        self._gradients, self._counts, self._radii = gaussians.means.new_zeros(3, len(gaussians))
