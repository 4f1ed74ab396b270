"""A grader outside capkit: on pictures in memory, through torch.export, and as ONNX."""

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image


def answers(run, images):
    table = run.predict(images)
    return [table.filter(regex=f"^{task}_p").to_numpy() for task in run.grade_names]


def test_images_and_arrays_are_graded_as_their_files_are(quick, eyes):
    run, path = quick(), eyes.table["path"][0]
    with Image.open(path) as image:
        array = np.array(image)
        forms = [path, image, array, array / 255, torch.tensor(array)]
        (each,) = answers(run, forms)
        np.testing.assert_allclose(each, each[[0] * 5], atol=1e-6)
        for alone in (image, array, array[None]):
            np.testing.assert_allclose(answers(run, alone)[0], each[:1], atol=1e-6)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("cap-wae", {}),
        ("detach-daw", {"frozen": True, "encoder": "resnet18", "weights": "random"}),
        ("recommended", {"encoder": "tiny-vit"}),
    ],
)
def test_the_exported_grader_agrees_with_predict(quick, eyes, recipe, settings):
    run, paths = quick(recipe, **settings), eyes.table["path"][:5]
    pixels = torch.from_numpy(run.pixels(paths))
    any_batch = ({0: torch.export.Dim("n", max=1000)},)
    program = torch.export.export(run.module(), (pixels[:2],), dynamic_shapes=any_batch)
    onnx = torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    exported = program.module()(pixels)
    exported = list(exported.values()) if isinstance(exported, dict) else [exported]
    from_onnx = onnxruntime.InferenceSession(onnx).run(None, {"pixels": pixels.numpy()})
    for expected, first, second in zip(answers(run, paths), exported, from_onnx, strict=True):
        np.testing.assert_allclose(first.detach(), expected, atol=1e-5)
        np.testing.assert_allclose(second, expected, atol=1e-4)
