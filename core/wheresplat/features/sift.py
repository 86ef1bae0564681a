"""OpenCV's SIFT, with RootSIFT descriptors. It needs no weights."""

import cv2
import numpy as np
import torch

from wheresplat.arrays import Pixels
from wheresplat.features.base import Features
from wheresplat.kernels.queue import Array, Queue

MIN_CONTRAST = 0.01  # a quarter of OpenCV's default, which finds too little indoors
FULL_SCORE_RESPONSE = 0.05


class Sift:
    rotation_invariant = True
    runtime = "OpenCV"

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def __call__(self, grey: Pixels, count: int) -> Features:
        sift = cv2.SIFT.create(count, contrastThreshold=MIN_CONTRAST, enable_precise_upscale=True)
        keypoints, found = sift.detectAndCompute(grey, None)
        rows = np.array([(*k.pt, k.response) for k in keypoints]).reshape(-1, 3)
        histograms = np.asarray(found if keypoints else np.empty((0, 128)), np.float32)
        order = np.argsort(-rows[:, 2], kind="stable")[:count]
        descriptors = torch.nn.functional.normalize(torch.from_numpy(histograms[order]), p=1).sqrt()
        scores = np.minimum(rows[order, 2] / FULL_SCORE_RESPONSE, 1)
        return Features(rows[order, :2] + 0.5, scores, descriptors.to(self._device))

    def detect(self, queue: Queue, grey: Array, count: int) -> Features:
        """On the host only."""
        found = self(grey, count)
        return Features(found.pixels.astype("f"), found.scores.astype("f"), found.descriptors)

    def dense(self, grey: Pixels) -> None:
        """SIFT describes keypoints only."""
