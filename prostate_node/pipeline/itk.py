"""Volumes through SimpleITK: resampling, and NIfTI, MHA and NRRD files."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.geometry import Array, Grid, Volume


def to_itk(volume: Volume) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.voxels)
    origin, spacing, direction = _placement(volume.grid)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def _placement(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    return (
        grid.origin_lps_mm.tolist(),
        grid.spacing_zyx_mm[::-1].tolist(),
        grid.axes_zyx[::-1].T.round(15).ravel().tolist(),  # ITK cannot invert a denormal.
    )


def resample(volume: Volume, onto: Grid, *, outside: float = 0.0) -> Array:
    """Interpolate linearly, as float32."""
    volume = volume.cropped_to(onto, margin_zyx=(4, 2, 2))
    if not volume.voxels.size:
        return np.full(onto.shape_zyx, outside, np.float32)
    voxels = volume.voxels.astype(np.float32, copy=False)
    thinner = onto.spacing_zyx_mm[0] / volume.grid.spacing_zyx_mm[0]
    if thinner > 1.5:  # Average the slices of a 3D acquisition, as a thick slice would have.
        voxels = ndimage.gaussian_filter1d(voxels, thinner / np.sqrt(12), axis=0)
    image = sitk.Resample(
        to_itk(Volume(voxels, volume.grid)),
        onto.shape_zyx[::-1],
        sitk.Transform(),
        sitk.sitkLinear,
        *_placement(onto),
        outside,
    )
    return np.asarray(sitk.GetArrayFromImage(image))


def read_volume(path: Path, channel: int | None = None) -> Volume:
    """With `channel`, one volume of a 4D file."""
    try:
        image = sitk.ReadImage(path)
    except RuntimeError as error:
        raise UsageError(f"{path} cannot be read as NIfTI, MHA or NRRD.") from error
    if channel is not None and image.GetDimension() == 4 and channel < image.GetSize()[3]:
        image = image[:, :, :, channel]
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise UsageError(f"{path} must hold a single 3D volume with one value a voxel.")
    grid = Grid(
        shape_zyx=image.GetSize()[::-1],
        spacing_zyx_mm=np.array(image.GetSpacing()[::-1]),
        axes_zyx=np.reshape(image.GetDirection(), (3, 3)).T[::-1],
        origin_lps_mm=np.array(image.GetOrigin()),
    )
    return Volume(sitk.GetArrayFromImage(image), grid)


def read_header(path: Path) -> dict[str, str]:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return {key: reader.GetMetaData(key).strip() for key in reader.GetMetaDataKeys()}


def write_volume(volume: Volume, path: Path, note: str = "") -> None:
    image = to_itk(volume)
    if note:
        image.SetMetaData("ITK_FileNotes", note)
    sitk.WriteImage(image, path, useCompression=True, compressionLevel=1)
