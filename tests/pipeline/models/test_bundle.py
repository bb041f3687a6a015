import shutil

import numpy as np
import pytest
import torch

from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.models.bundle import load_anatomy, load_bundle
from prostate_node.pipeline.models.manifest import STARTER


def test_damaged_weights_are_refused(tmp_path):
    bundle = shutil.copytree(STARTER, tmp_path / "bundle")
    weights = bundle / "lesions-1.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    with pytest.raises(UsageError, match=r"lesions-1\.safetensors is damaged"):
        load_bundle(bundle)


def test_a_folder_without_a_manifest_is_refused(tmp_path):
    with pytest.raises(UsageError, match="is not a model bundle"):
        load_bundle(tmp_path)


def test_a_network_takes_an_image_of_any_size(models):
    chances = models.lesions.networks[0].predict(np.ones((4, 3, 21, 10), np.float32), mirror=True)
    assert chances.shape == (2, 3, 21, 10)
    assert chances.sum(0) == pytest.approx(1, abs=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu():
    network = load_anatomy(STARTER).networks[0]
    image = np.random.default_rng(0).standard_normal((1, 8, 64, 64), np.float32)
    assert network.head.weight.is_cuda
    on_gpu = network.predict(image, mirror=True)
    assert network.on(torch.device("cpu")).predict(image, mirror=True) == pytest.approx(
        on_gpu, abs=0.01
    )
