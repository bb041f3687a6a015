import shutil
from statistics import fmean

import numpy as np
import pytest

from prostate_node import api
from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.geometry import Volume
from prostate_node.pipeline.itk import write_volume
from prostate_node.pipeline.models.manifest import STARTER, read_manifest
from prostate_node.training.augment import warp
from prostate_node.training.phantom import make_phantom
from prostate_node.training.phantom_dicom import phantom_study
from prostate_node.training.stages import Run, train_anatomy, train_lesions
from tests.support.dicom import save
from tests.support.peers import cli


def write_case(folder, t2, zones):
    for part, name, volume in (("imagesTr", "a_0000", t2), ("labelsTr", "a", zones)):
        (folder / part).mkdir(parents=True)
        write_volume(volume, folder / part / f"{name}.nii.gz")
    return folder


def test_the_anatomy_loss_falls(phantom, tmp_path):
    dataset = write_case(tmp_path / "set", phantom.t2, phantom.zones)
    losses = list(train_anatomy(dataset, Run(tmp_path / "bundle", steps=16)))
    assert fmean(losses[-4:]) < 0.85 * fmean(losses[:4])
    (member,) = read_manifest(tmp_path / "bundle").stages["anatomy"].members
    assert "16 of 16 steps" in member.trained_on


def test_retrained_stages_make_a_bundle_that_analyses(models, phantom_folder, tmp_path):
    bundle = shutil.copytree(STARTER, tmp_path / "bundle")
    healthy = save(phantom_study(make_phantom([], seed=1), name="healthy"), tmp_path / "healthy")
    losses = list(train_lesions([healthy], Run(bundle, steps=24, add=True)))
    assert fmean(losses[-6:]) < 0.85 * fmean(losses[:6])
    run = cli("train", "series", healthy, phantom_folder, "--variants", 2, "--out", bundle)
    assert "patient 2, left out of the fit: 5 of 5 stacks right" in run.stdout, run.stderr

    retrained = api.load_bundle(bundle)
    assert len(retrained.lesions.networks) == len(models.lesions.networks) + 1
    (result,) = api.analyze(phantom_folder, out=tmp_path, models=retrained)
    assert result.record["outcome"] == "complete"
    assert result.record["bundle_version"] != models.version


def test_a_label_with_other_values_is_named(phantom, tmp_path):
    dataset = write_case(
        tmp_path, phantom.t2, Volume(phantom.zones.voxels * 100, phantom.zones.grid)
    )
    with pytest.raises(UsageError, match=r"a\.nii\.gz must mark 1 .* holds \[0, 100, 200\]"):
        next(train_anatomy(dataset, Run(tmp_path / "bundle", steps=1)))


def test_a_warp_moves_an_image_and_its_labels_together():
    rng = np.random.default_rng(0)
    image = rng.random((6, 40, 40), np.float32)
    patch, inside = warp(
        rng,
        np.stack([image, 1 - image]),
        centre_zyx=np.array([2, 5, 20]),
        shape_zyx=(8, 32, 32),
        zoom=1.2,
        slice_step=0.8,
    )
    assert 0 < inside.mean() < 1
    assert patch.sum(0) == pytest.approx(inside * 1.0, abs=1e-4)
